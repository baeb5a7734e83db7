// Package vision decodes images and prepares them for a network.
//
// [Decode] reads JPEG, PNG, GIF, WebP, BMP and TIFF by their contents, and turns
// photographs upright. A [Preprocess] then resizes and normalises them. Training
// and serving both use these two steps, and resizing is exact integer
// arithmetic, so an image gives the same bits in both, on any machine.
// [Preprocess.Tensor] gives what a network takes. [Inspect] tells an image's size and
// cost before it is decoded, and a [Decoder] bounds the memory of many decodings.
//
// Transparent pixels are laid over white. Colour profiles are ignored, and 16-bit
// samples are reduced to 8 within a [Range].
package vision
