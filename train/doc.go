// Package train fits models to data sets and measures them.
//
// [Fit] is the whole loop: shuffled and augmented batches, a schedule, validation, early
// stopping, and checkpoints from which a run resumes to the very same weights. [Transfer]
// fits a new head on a frozen backbone. Each returns a [Model], which [Evaluate] measures and
// [Model.Freeze] makes ready to save and serve. Packages ensemble, triplet, domain and
// pretrain have a Fit of the same shape.
//
// An error that ends training comes along with the model as far as it got, and its history.
// The model is nil if training never began, and with any error from domain, which has no epochs.
//
// [Outputs] and [Embed] run any module over a data set. A loop of your own takes Fit's steps
// with a [Stepper]. With a [Group], such as package mpi makes, several processes train one
// model together.
//
// One seed gives the same bits at any GOMAXPROCS, on one instruction set.
package train
