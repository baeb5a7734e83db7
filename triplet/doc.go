// Package triplet trains networks that embed images so that those of one class lie
// close together, by the method of Li, Yang, Zhu and Wang, "Research and application of
// residual triplet network based on deep convolution" (2019).
//
// [Fit] trains an embedder, such as the paper's models.Triplet, and returns it with its
// class centres as a [Classifier]. That is a module like any other, so train.Evaluate
// measures it and infer.Freeze makes it one model file. It takes new classes without
// more training.
//
// [Embed] gives a data set's [Embeddings] under any module, for nearest neighbours and
// measures of retrieval. A service searches them with package search.
package triplet
