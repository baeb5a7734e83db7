// Package triplet trains networks that embed images so that those of one class lie
// close together, by the method of Li, Yang, Zhu and Wang, "Research and application of
// residual triplet network based on deep convolution" (2019).
//
// [Fit] trains an embedder, such as the paper's models.Triplet, and returns it with its
// class centres as a [Model]. That is a module like any other, so train.Evaluate measures
// it, and [Model.Freeze] makes it one model file. It takes new classes without more training.
//
// [Centres], [Nearest], [Classify] and [Retrieve] compare the labelled embeddings that
// train.Embed gives, by Euclidean distance. A mistake in their shapes panics. A service
// searches embeddings with package search.
package triplet
