package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func assembly(t *testing.T, name string) string {
	text, err := os.ReadFile("../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// TestEncodings has LLVM assemble the comment on each instruction that was encoded by hand.
func TestEncodings(t *testing.T) {
	llvm, err := exec.LookPath("llvm-mc")
	if err != nil {
		t.Skip("needs llvm-mc")
	}
	encoded := regexp.MustCompile(`(?m)^\t(?:WORD|LONG) \$0x(\w{8})(?:; BYTE \$0x(\w\w))? // (.*)$`)
	for name, flags := range map[string][]string{
		"neon_arm64.s": {"-triple=aarch64", "-mattr=+dotprod"}, "avx2_amd64.s": {"-triple=x86_64", "-mattr=+avxvnni"},
	} {
		var source strings.Builder
		lines := encoded.FindAllStringSubmatch(assembly(t, name), -1)
		for _, line := range lines {
			source.WriteString(line[3] + "\n")
		}
		cmd := exec.CommandContext(t.Context(), llvm, append(flags, "-show-encoding")...)
		cmd.Stdin, cmd.Stderr = strings.NewReader(source.String()), os.Stderr
		out, err := cmd.Output()
		got := regexp.MustCompile(`encoding: \[(.*)\]`).FindAllStringSubmatch(string(out), -1)
		if err != nil || len(got) != len(lines) || len(got) == 0 {
			t.Fatalf("%s: %d of %d instructions were assembled: %v", name, len(got), len(lines), err)
		}
		for i, line := range lines {
			word := line[1]
			if want := word[6:] + word[4:6] + word[2:4] + word[:2] + line[2]; strings.NewReplacer("0x", "", ",", "").Replace(got[i][1]) != want {
				t.Fatalf("%s is %s, and was encoded as %s", line[3], got[i][1], want)
			}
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
