package subpath

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	drive          = regexp.MustCompile(`^[A-Za-z]:`)
	deviceName     = regexp.MustCompile(`(?i)^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)`)
	shortNameAlias = regexp.MustCompile(`~[0-9]+(\.[^.]{0,3})?$`)
)

func checkWindowsName(name string) error {
	// Banning the colon also bans alternate data streams.
	forbidden := strings.IndexFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`<>:"|?*`, r) })
	switch {
	case forbidden >= 0:
		return fmt.Errorf("%w: Windows forbids the %q in %q; remove it", ErrCharacter, name[forbidden], name)
	case deviceName.MatchString(name):
		return fmt.Errorf("%w: %q is a device on Windows; add a prefix to it", ErrDeviceName, name)
	case strings.HasSuffix(name, ".") || strings.HasSuffix(name, " "):
		return fmt.Errorf("%w: Windows drops the last character of %q; remove it", ErrTrailing, name)
	case shortNameAlias.MatchString(name):
		return fmt.Errorf("%w: on Windows %q can stand for another directory; remove the '~'", ErrShortName, name)
	}
	return nil
}
