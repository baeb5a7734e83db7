// Package pretrain trains an image classifier in two stages: first with the background of
// each image darkened, and then on the images as they are. The method is that of Li, Huang,
// Zhang and Gengzangcuomao, "CNN image classification combining segmentation weights and an
// attention mechanism" (title translated).
//
// [Fit] takes any model and adds nothing to it, so evaluation and prediction always see
// whole images. [Weigh] shows what the first stage sees. The paper's network is
// models.AttentionCNN, and its attention activations are in package layers.
package pretrain
