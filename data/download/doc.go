// Package download fetches public data sets into a cache, as folders that data.Open reads.
//
// Every file is checked against a SHA-256 sum held in this package before it
// enters the cache, and again each time it is used. The package is apart from
// data so that only programs that download link net/http.
package download
