package kube

import (
	"strings"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// NameWithSuffix shortens a name so that it makes a valid one with the suffix. A shortened name stays distinct.
func NameWithSuffix(name, suffix string) string {
	const longest = 253
	if len(name)+len(suffix) < longest {
		return name + "-" + suffix
	}
	hash := Digest(name)
	return strings.TrimRight(name[:longest-len(suffix)-len(hash)-2], ".-") + "-" + hash + "-" + suffix
}

// Digest stands for a list of texts in a name or a label.
func Digest(texts ...string) string {
	return volume.Hash(strings.Join(texts, "\x00"))
}
