// Package sample is a small data set built into the module, for trying things out:
// 3,000 training and 1,000 test images of Fashion-MNIST, grey and 28×28, with
// equally many of each of ten kinds of clothing. Importing it adds 1.8 MB to a program.
//
// Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf, © 2017 Zalando SE,
// under the MIT licence in fashion/LICENSE.
package sample
