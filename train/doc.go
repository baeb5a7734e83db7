// Package train fits models to data sets and measures them.
//
// [Fit] is the whole loop: shuffled and augmented batches, a schedule,
// validation, early stopping, and checkpoints from which a run resumes to the
// very same weights. A loop of your own takes the same steps with a [Stepper].
// [Transfer] fits a new head on a frozen backbone, and [Evaluate] gives the
// [Metrics] of a trainable or a frozen model.
//
// With a [Group], such as package mpi makes, several processes train one model together.
//
// One seed gives the same bits at any GOMAXPROCS, on one instruction set.
package train
