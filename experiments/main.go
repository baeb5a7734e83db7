// Experiments reproduces the tables of results in docs/ensemble.md, triplet.md, domain.md and
// pretrain.md. Without arguments, it lists them.
//
//	go run ./experiments NAME -data PATH [flags]
//
// An experiment is a list of rows, and a row gives figures for a seed. Each paper's file has its
// settings and rows. The seeds and the kept runs are in lab.go, and the statistics in tables.go.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/quern/quern/internal/edges/program"
)

// An experiment makes a table.
type experiment struct {
	name, about string
	plan        plan
	seeds       int      // 0 means 1
	against     []string // the rows that the others are compared with, seed by seed
}

// A plan opens an experiment's data, and returns its rows.
type plan func(context.Context, *lab) []row

var experiments = []experiment{
	{name: "ensemble-mnist", about: "test error of 1 to 4 of the paper's MLPs", plan: mnistMembers.plan(rivals), seeds: 3},
	{name: "ensemble-rules", about: "the same, for other values of μ and the authors' code's rule", plan: mnistMembers.plan(rules), seeds: 3},
	{name: "ensemble-widenet", about: "the same on CIFAR-100, for both rules and a plain average of the fast recipe", plan: wideMembers.plan(bothRules)},
	{name: "ensemble-resnet20", about: "the same as ensemble-mnist, for a short run on CIFAR-100", plan: cifarMembers("resnet20", 20).plan(rivals)},
	{name: "ensemble-resnet56", about: "the paper's setting for CIFAR-100", plan: cifarMembers("resnet56", 300).plan(rivals)},
	{name: "ensemble-densenet100", about: "the paper's setting for CIFAR-100", plan: cifarMembers("densenet100", 300).plan(rivals)},
	{name: "ensemble-resnet50", about: "the paper's setting for ImageNet", plan: imageNetMembers("resnet50").plan(rivals)},
	{name: "ensemble-alexnet", about: "the paper's setting for ImageNet", plan: imageNetMembers("alexnet").plan(rivals)},

	{name: "triplet-small", about: "test error and retrieval of the small form", plan: smallEmbedder.plan},
	{name: "triplet-mnist", about: "the same, for the reduced form on MNIST", plan: mnistEmbedder.plan},
	{name: "triplet-cifar", about: "the same, for three quarters of the width on CIFAR-10", plan: cifarEmbedder.plan},
	{name: "triplet-widenet", about: "the same, for the fast recipe's network on CIFAR-10", plan: wideEmbedder.plan},
	{name: "triplet-convnet", about: "the same, for the default network on MNIST", plan: digitEmbedder.plan},
	{name: "triplet-resnet", about: "the same, for ResNet-20 with those settings", plan: digitEmbedder.with("resnet20").plan},
	{name: "triplet-paper", about: "the same, for the paper's network and epochs", plan: paperEmbedder.plan},
	{name: "triplet-unseen", about: "the same, for a layer on a -backbone, among classes never trained on", plan: headEmbedder.plan},
	{name: "triplet-columns", about: "test error on MNIST of two networks alone, joined, and over shifts", plan: digitEmbedder.compareColumns},
	{name: "triplet-ablations", about: "test error for variants of the loss, and a softmax head", plan: ablatedEmbedder.ablate, seeds: 3},

	{name: "domain-methods", about: "accuracy of every method on every task", plan: compareMethods},
	{name: "domain-layers", about: "mean accuracy at each layer of a MobileNetV2 -backbone", plan: compareLayers("blocks.5", "blocks.12", "blocks.16.project", "features")},
	{name: "domain-new", about: "accuracy on a whole target after adapting to a few of its rows", plan: compareDraws(smallTargets...), seeds: 3},
	{name: "domain-skewed", about: "accuracy on targets whose classes have unequal shares", plan: compareDraws(skewedTargets...), seeds: 3},

	{name: "pretrain-corel", about: "test accuracy of two stages and of attention", plan: compareStages, seeds: 10, against: []string{"cnn", "bgcnn", "cnn-regularised"}},
	{name: "pretrain-convnet", about: "the same, on the default network", plan: compareOnConvNet, seeds: 10, against: []string{"convnet"}},

	{name: "widenet", about: "test accuracy of the fast recipe, with the mirror image and without", plan: compareViews},
}

func main() {
	at := slices.IndexFunc(experiments, func(e experiment) bool { return len(os.Args) > 1 && e.name == os.Args[1] })
	if at < 0 {
		fmt.Fprintln(os.Stderr, "usage: experiments NAME [flags], where NAME -help lists the flags, and NAME is one of")
		for _, e := range experiments {
			fmt.Fprintf(os.Stderr, "  %-22s%s\n", e.name, e.about)
		}
		os.Exit(2)
	}
	l := &lab{experiment: experiments[at]}
	flag.IntVar(&l.seeds, "seeds", max(l.seeds, 1), "runs of each row, with consecutive seeds from -seed")
	flag.IntVar(&l.epochs, "epochs", 0, "epochs of each network; schedules scale with it (default: the experiment's)")
	flag.TextVar(&l.precision, "precision", l.precision, "float32 or mixed, for the papers' own networks")
	flag.StringVar(&l.only, "rows", "", "only these rows, with commas")
	flag.StringVar(&l.test, "test", "", "a separate test set")
	flag.StringVar(&l.backbone, "backbone", "", "a .quern model that gives images their features")
	os.Args = slices.Delete(os.Args, 1, 2)
	program.Main(l.run)
}
