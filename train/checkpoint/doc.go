// Package checkpoint saves and restores the state of a training loop of your own, in the
// kind of file that train.Fit writes. A [Format] reads and writes the file, and [Settings]
// tell whether it belongs to the run that is to resume.
package checkpoint
