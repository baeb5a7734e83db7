// Package data reads data sets and serves them in batches.
//
// [Open] takes images as people keep them: class folders, zips, and idx, CIFAR or
// SVHN files. [FromTensor] wraps samples that are already in memory, and any type with
// the four methods of [Dataset] will do as well. [Split], [Subset] and [Slice]
// select samples, and a [Loader] shuffles, augments and prefetches them.
//
// Everything random follows from a seed, whatever the number of processors.
package data
