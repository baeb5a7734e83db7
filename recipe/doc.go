// Package recipe chooses how to train an image classifier from its data: the network, the
// length of the run, the augmentation and the balance of the classes. It is what
// "quern train" does with no flags.
//
// [Choose] returns a [Recipe], whose fields may be changed before [Recipe.Fit]. For
// validation, checkpoints or callbacks, add them to [Recipe.Config] and call train.Fit.
package recipe
