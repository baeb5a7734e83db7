package data

import (
	"fmt"
	"hash/crc32"
	"image"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/quern/quern/internal/testing/must"
)

func TestImagesKeepTheirSide(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	all := files{}
	for i := range 300 {
		img := image.NewGray(image.Rect(0, 0, 2, 1))
		img.Pix[0], img.Pix[1] = byte(i), byte(i>>8)
		all[fmt.Sprintf("%c/%d.png", 'a'+i%3, i)] = encodePNG(img)
	}
	sides := map[string]string{}
	for round := range 4 {
		some := files{}
		for name, contents := range all {
			if round == 0 || mix(uint64(round)+uint64(crc32.ChecksumIEEE([]byte(name))))%3 > 0 {
				some[name] = contents
			}
		}
		sets := open(t, some.write(t), Options{Size: 1 + rng.IntN(4)})
		rest, validation, err := HoldOut(sets.Train, 0.25, 0)
		must.Succeed(t, err)
		for side, set := range map[string]Dataset{"training": rest, "validation": validation, "test": sets.Test} {
			if share := float64(set.Len()) / float64(len(some)); side != "training" && (share < 0.12 || share > 0.28) {
				t.Errorf("the %s set has %v of the images, want about a fifth", side, share)
			}
			for i := range set.Len() {
				name := filepath.Base(FileName(set, i))
				if round == 0 {
					sides[name] = side
				} else if sides[name] != side {
					t.Fatalf("%s went from %s to %s", name, sides[name], side)
				}
			}
		}
	}
}

func TestHoldOutLeavesEveryClassATrainingImage(t *testing.T) {
	sets := open(t, pictures("a", "b").write(t), Options{})
	for seed := range uint64(20) {
		rest, held, err := HoldOut(sets.All, 0.9, seed)
		must.Succeed(t, err)
		if labels := Labels(rest); labels[0] != 0 || labels[len(labels)-1] != 1 || held.Len() == 0 {
			t.Errorf("seed %d keeps %s and holds out %s", seed, census(rest), census(held))
		}
	}
}
