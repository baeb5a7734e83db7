package jpeg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	stdjpeg "image/jpeg"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/internal/files/jpeg/jpegtest"
	"github.com/quern/quern/internal/files/limit"
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/internal/testing/threadtest"
)

var whole = Options{Shrink: image.Pt(1, 1)}

// randomFile has any structure, and patches that are flat, smooth, grainy and wild.
func randomFile(rng *rand.Rand, side int) *jpegtest.File {
	f := &jpegtest.File{
		Width: 1 + rng.IntN(side), Height: 1 + rng.IntN(side), Step: []int{1, 1, 3, 20, 90}[rng.IntN(5)],
		Interval: rng.IntN(2) * rng.IntN(12), Progressive: rng.IntN(2) == 0,
	}
	usual := rng.IntN(2) == 0
	for c := range []int{1, 3, 3, 3, 4}[rng.IntN(5)] {
		s := image.Pt(1+rng.IntN(4), 1+rng.IntN(4))
		if usual {
			s = image.Pt(1+s.X%2/(c+1), 1+s.Y%2/(c+1))
		}
		f.Sampling = append(f.Sampling, s)
	}
	f.Scans = randomScans(rng, len(f.Sampling), f.Progressive)
	return f.Draw(patches(rng))
}

func patches(rng *rand.Rand) func(c int, x, y float64) float64 {
	first := rng.IntN(5)
	return func(c int, x, y float64) float64 {
		grain := []float64{0, 0, 6, 40, 900}[(first+int(x)/24+int(y)/16)%5]
		if grain == 0 && first%2 == 0 {
			return 77
		}
		return 128 + 100*math.Sin(x/9+y/13+float64(c)) + grain*(rng.Float64()-0.5)
	}
}

func randomScans(rng *rand.Rand, components int, progressive bool) (scans []jpegtest.Scan) {
	var rounds [4][]jpegtest.Scan
	add := func(members []int, first, last int) {
		if !progressive {
			rounds[0] = append(rounds[0], jpegtest.Scan{Components: members, Last: 63})
			return
		}
		top := rng.IntN(len(rounds))
		for i := range top + 1 {
			rounds[i] = append(rounds[i], jpegtest.Scan{Components: members, First: first, Last: last, Shift: top - i, Refines: i > 0})
		}
	}
	for members := range slices.Chunk([]int{0, 1, 2, 3}[:components], []int{1, 2, 4, 4}[rng.IntN(4)]) {
		add(members, 0, 0)
	}
	for c := 0; progressive && c < components; c++ {
		if rng.IntN(3) == 0 { // as libjpeg does, a refinement spans several first scans
			rounds[0] = append(rounds[0], jpegtest.Scan{Components: []int{c}, First: 1, Last: 5, Shift: 1}, jpegtest.Scan{Components: []int{c}, First: 6, Last: 63, Shift: 1})
			rounds[1] = append(rounds[1], jpegtest.Scan{Components: []int{c}, First: 1, Last: 63, Refines: true})
			continue
		}
		for first := 1; first < 64; {
			last := min(first+rng.IntN(90)/(1+rng.IntN(4)), 63)
			add([]int{c}, first, last)
			first = last + 1
		}
	}
	return slices.Concat(rounds[:]...)
}

func randomShrink(rng *rand.Rand) image.Point { return image.Pt(1<<rng.IntN(4), 1<<rng.IntN(4)) }

// decode returns each plane that is wanted, asking for rows in the order of the image's.
func decode(r *Reader, file []byte, o Options) ([]*image.Gray, error) {
	f, err := Parse(file)
	if err != nil {
		return nil, err
	}
	if err := r.Open(context.Background(), f, o); err != nil {
		return nil, err
	}
	var planes []*image.Gray
	for _, p := range r.Planes[:r.wanted] {
		planes = append(planes, image.NewGray(image.Rect(0, 0, p.Width, p.Height)))
	}
	for y := range ints.CeilDiv(f.Height, o.Shrink.Y) {
		for i, m := range planes {
			row := y * r.Planes[i].Down.Samples / r.Planes[i].Down.Pixels
			copy(m.Pix[row*m.Stride:][:m.Stride], r.Row(i, row))
		}
	}
	for i, m := range planes { // at an odd ratio, no pixel may have the last
		copy(m.Pix[len(m.Pix)-m.Stride:], r.Row(i, m.Rect.Dy()-1))
	}
	return planes, r.Close()
}

// checkSamples holds a decoded file to the definition of the inverse DCT.
func checkSamples(r *Reader, f *jpegtest.File, file []byte, o Options) error {
	planes, err := decode(r, file, o)
	for c, m := range planes {
		for i := 0; i < len(m.Pix) && err == nil; i++ {
			x, y := i%m.Stride, i/m.Stride
			if want := f.Sample(c, x, y, r.Planes[c].block); math.Abs(float64(m.Pix[i])-want) > 0.501 {
				err = fmt.Errorf("sample (%d, %d) of component %d is %d, want %.3f", x, y, c, m.Pix[i], want)
			}
		}
	}
	return err
}

func TestEveryStructure(t *testing.T) {
	files := 150
	if testing.Short() {
		files = 25
	}
	var r Reader
	for seed := range uint64(files) {
		rng := rand.New(rand.NewPCG(seed, 0))
		f := randomFile(rng, 40+160*int(seed%5/4))
		file := f.Bytes()
		for _, tier := range simdtest.Tiers() {
			o := Options{Shrink: randomShrink(rng), FirstOnly: rng.IntN(8) == 0}
			simdtest.On(t, tier, func() {
				if err := errors.Join(checkSamples(&r, f, file, whole), checkSamples(&r, f, file, o)); err != nil {
					t.Fatalf("seed %d on %s, whole and as %+v: %v", seed, tier, o, err)
				}
			})
		}
	}
}

func TestRestartIntervalsOnThreads(t *testing.T) {
	threadtest.Set(t, 3)
	f := (&jpegtest.File{Width: 300, Height: 1700, Step: 8, Sampling: []image.Point{{1, 1}}}).Draw(patches(rand.New(rand.NewPCG(1, 1))))
	o := Options{Shrink: image.Pt(4, 2), Threads: func() int { return 0 }}
	var r Reader
	for _, f.Interval = range []int{1, 38, 101} {
		file := f.Bytes()
		if must.Succeed(t, checkSamples(&r, f, file, o)); r.workers != 3 {
			t.Errorf("intervals of %d have %d workers", f.Interval, r.workers)
		}
		for _, end := range []int{len(file) / 5, len(file) / 2, len(file) - 3} {
			if _, err := decode(&r, file[:end], o); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("intervals of %d, cut at %d: %v", f.Interval, end, err)
			}
		}
	}
}

func TestKeptRows(t *testing.T) {
	f := (&jpegtest.File{Width: 9, Height: 400, Step: 2, Sampling: []image.Point{{2, 2}, {1, 1}, {1, 1}}}).Draw(patches(rand.New(rand.NewPCG(1, 1))))
	frame, err := Parse(f.Bytes())
	must.Succeed(t, err)
	for _, keep := range []int{0, 7, 8, 33} {
		var r Reader
		must.Succeed(t, r.Open(t.Context(), frame, Options{Shrink: image.Pt(1, 2), Keep: keep}))
		for y := range r.Planes[0].Height {
			r.Row(0, y)
			if back := max(y-keep, 0); math.Abs(float64(r.Row(0, back)[3])-f.Sample(0, 3, back, image.Pt(8, 4))) > 0.501 {
				t.Fatalf("row %d is lost at row %d", back, y)
			}
		}
		if rows := len(r.Planes[0].Pix) / r.Planes[0].Stride; rows > keep+32 {
			t.Errorf("keeping %d rows holds %d", keep, rows)
		}
	}
}

// Only the end marker may be missing, however little of the picture is wanted.
func TestCutOff(t *testing.T) {
	var r Reader
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 1))
		f := randomFile(rng, 20)
		file := f.Bytes()
		for end := len(file); end >= 0; end -= 1 + (len(file)-end)/16 {
			o := Options{Shrink: randomShrink(rng)}
			if end >= len(file)-2 {
				must.Succeed(t, checkSamples(&r, f, file[:end], o))
			} else if _, err := decode(&r, file[:end], o); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("seed %d, %d of %d bytes: %v", seed, end, len(file), err)
			}
		}
	}
}

func replace(file []byte, old, with string) []byte {
	return bytes.Replace(file, []byte(old), []byte(with), 1)
}

func TestOddAndDamagedFiles(t *testing.T) {
	f := (&jpegtest.File{Width: 40, Height: 9, Step: 1, Interval: 2, Sampling: []image.Point{{1, 1}, {1, 1}, {1, 1}}}).Draw(patches(rand.New(rand.NewPCG(1, 1))))
	file := f.Bytes()
	const frame, scan = "\xff\xc1\x00\x11\x08", "\xff\xda\x00\x0c\x03\x01\x00\x02\x11\x03\x22\x00\x3f\x00"
	var r Reader
	for name, file := range map[string][]byte{
		"padding before markers": replace(replace(file, "\xff\xd1", "junk\xff\xff\xd1"), frame, "\x00\x00\xff"+frame),
		"a trailer":              append(slices.Clone(file), file...),
		"a surplus restart":      replace(file, "\xff\xd9", "\xff\xd4\xff\xd9"),
		"no band in the header":  replace(file, scan, scan[:11]+"\x00\x00\x00"),
		"one identifier for all": replace(replace(file, "\x02\x11\x01\x03\x11\x02", "\x01\x11\x01\x01\x11\x02"), "\x02\x11\x03\x22", "\x01\x11\x01\x22"),
	} {
		if err := checkSamples(&r, f, file, whole); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for want, file := range map[string][]byte{
		"12-bit":               replace(file, frame, "\xff\xc1\x00\x11\x0c"),
		"lossless":             replace(file, frame, "\xff\xc3\x00\x11\x08"),
		"hierarchical":         replace(file, frame, "\xff\xc5\x00\x11\x08"),
		"arithmetic":           replace(file, frame, "\xff\xca\x00\x11\x08"),
		"no size":              replace(file, frame+"\x00\x09", frame+"\x00\x00"),
		"frame header":         replace(file, "\x02\x11\x01\x03", "\x02\x51\x01\x03"),
		"quantisation table":   replace(file, "\x02\x11\x01\x03", "\x02\x11\x03\x03"),
		"Huffman table is mis": replace(file, scan, strings.Replace(scan, "\x22", "\x33", 1)),
		"scan's header":        replace(file, scan, strings.Replace(scan, "\x02", "\x09", 1)),
		"out of order":         replace(file, "\xff\xd1", "\xff\xd2"),
		"coded data":           replace(file, scan, scan+"\xff\x00\xff\x00\xff\x00"),
		"unexpected EOF":       replace(file, "\xff\xd1", "\xff\xd9"),
	} {
		if _, err := decode(&r, file, whole); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMotionJPEGHasTheUsualCodes(t *testing.T) {
	var file bytes.Buffer
	must.Succeed(t, stdjpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil))
	var p parser
	for marker, segment := range Segments(file.Bytes()) {
		if marker == huffmanTables {
			must.Succeed(t, p.readCodes(segment))
		}
	}
	if fmt.Sprint(p.codes) != fmt.Sprint(usualCodes) {
		t.Errorf("got %x, want %x", usualCodes, p.codes)
	}
}

func TestThousandsOfScans(t *testing.T) {
	f := &jpegtest.File{Width: 17, Height: 9, Step: 1, Progressive: true, Sampling: []image.Point{{1, 1}, {1, 1}, {1, 1}}}
	for i := range 3 * 64 * 11 {
		f.Scans = append(f.Scans, jpegtest.Scan{Components: []int{i % 3}, First: i / 3 % 64, Last: i / 3 % 64, Shift: 10 - i/192, Refines: i >= 192})
	}
	f.Draw(patches(rand.New(rand.NewPCG(1, 1))))
	must.Succeed(t, checkSamples(new(Reader), f, f.Bytes(), whole))
	f.Scans = slices.Repeat(f.Scans[:1], maxScans+1)
	if _, err := decode(new(Reader), f.Bytes(), whole); !errors.Is(err, limit.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
