package main

import (
	"encoding/binary"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/arch/arm64/arm64asm"
)

func assembly(t *testing.T, name string) string {
	text, err := os.ReadFile("../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// TestEncodings disassembles each instruction that was encoded by hand.
func TestEncodings(t *testing.T) {
	seen := map[string]bool{}
	for line := range strings.Lines(assembly(t, "neon_arm64.s")) {
		operand, ok := strings.CutPrefix(strings.TrimSpace(line), "WORD $")
		if !ok {
			continue
		}
		number, want, _ := strings.Cut(operand, " // ")
		word, err := strconv.ParseUint(number, 0, 32)
		if err != nil {
			t.Fatal(err)
		}
		inst, err := arm64asm.Decode(binary.LittleEndian.AppendUint32(nil, uint32(word)))
		if got := arm64asm.GNUSyntax(inst); err != nil || got != want {
			t.Fatalf("%s is %q, want %q: %v", number, got, want, err)
		}
		seen[strings.Fields(want)[0]] = true
	}
	for name := range encodings {
		if !seen[name] {
			t.Errorf("%s is never used", name)
		}
	}
}

// TestConventions checks that no kernel touches what the runtime and the system own.
func TestConventions(t *testing.T) {
	const x86 = `\b(BP|SP|R15|LDMXCSR|VLDMXCSR|CALL)\b`
	for name, reserved := range map[string]string{
		"avx512_amd64.s": x86, "avx2_amd64.s": x86, "neon_arm64.s": `\b(R18|R18_PLATFORM|R2[6-9]|R30|RSP|g|FPCR|CALL|BL)\b`,
	} {
		text := assembly(t, name)
		if found := regexp.MustCompile(reserved).FindString(text); found != "" {
			t.Errorf("%s uses %s", name, found)
		}
		if strings.Count(text, "\nTEXT ") != strings.Count(text, "NOSPLIT|NOFRAME, $0-0\n") {
			t.Errorf("%s has a kernel with a frame", name)
		}
		// The collector may scan the arguments later, and would find a pointer past its slice.
		for _, store := range regexp.MustCompile(`\tMOV[QD]\s+\w+, \w+Args_(\w+)`).FindAllStringSubmatch(text, -1) {
			if store[1] != "vars" {
				t.Errorf("%s writes a register to the argument %s", name, store[1])
			}
		}
		if named := regexp.MustCompile(`\nTEXT .*\n\t// \w+\.go: \w+\n`); len(named.FindAllString(text, -1)) != strings.Count(text, "\nTEXT ") {
			t.Errorf("%s has a kernel that does not say which function made it", name)
		}
		if reserved == x86 && strings.Count(text, "\tRET\n") != strings.Count(text, "\tVZEROUPPER\n\tRET\n") {
			t.Errorf("%s returns without VZEROUPPER", name)
		}
	}
}
