// Package ensemble trains classifiers that make up for each other's mistakes, by the
// class-weighted boosting of Chen, Zhang, Yu and Fan, "Embedding Complementary Deep
// Networks for Image Classification" (CVPR 2019).
//
// [Fit] trains one network after another, each with more weight on the classes that
// those before it found hard. It also trains the two ensembles to compare that with:
// a plain [Average], and [SampleBoost]. The [Model] is a module like any other, so
// train.Evaluate measures it, and [Model.Freeze] makes it one model file.
package ensemble
