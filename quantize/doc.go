// Package quantize converts models to 8-bit integers, which makes them about a quarter of the
// size and faster to serve.
//
// [Int8] needs a few hundred samples like those that the model will see, and no labels. It measures
// its result against the model, and leaves in float32 the layers that do too much harm. The result
// is an [infer.Model] like any other, so a service that loads it need not link this package.
package quantize
