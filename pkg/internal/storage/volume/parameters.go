package volume

import (
	"errors"
	"maps"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Keys under this prefix are Kubernetes' own.
const kubernetesPrefix = "csi.storage.k8s.io/"

// Parameters are a StorageClass's parameters, which are also CreateVolume's.
type Parameters struct {
	Layout

	SubPath SubPath
	Policy  Policy
	Naming  Naming
	Claim   Claim
	// ReadWriteMany grants the access modes for many nodes, although only the pods of one can use a volume.
	ReadWriteMany bool
}

// OneNodeAdvice follows the name of an access mode for many nodes, in a class that does not grant it.
const OneNodeAdvice = `but a volume lies on one node: use ReadWriteOnce, which pods on one node can share, ` +
	`or a class with the parameter readWriteMany: "true"`

// DefaultLayout is that of a class with no parameters.
func DefaultLayout() Layout {
	return Layout{SizeLimit: LimitPreferred, FSType: Ext4, Owner: Owner{Mode: 0o777}}
}

// ParseParameters parses and checks a class's parameters.
func ParseParameters(values map[string]string) (Parameters, error) {
	p := Parameters{Layout: DefaultLayout(), Policy: DefaultPolicy()}
	p.Claim = Claim{Namespace: values[kubernetesPrefix+"pvc/namespace"], Name: values[kubernetesPrefix+"pvc/name"]}
	if err := p.setters().apply("parameter", values, isKubernetesKey); err != nil {
		return p, err
	}
	return p, p.SubPath.Check()
}

func (p *Parameters) setters() setters {
	known := setters{
		"pool":                      p.setPools,
		"sizeLimit":                 p.SetSizeLimit,
		"fsType":                    p.SetFSType,
		kubernetesPrefix + "fstype": p.SetFSType,
		"pathPattern":               p.Naming.Pattern.Set,
		"reuseExisting": func(value string) (err error) {
			p.Naming.Reuse, err = ParseBool(value)
			return err
		},
		"readWriteMany": func(value string) (err error) {
			p.ReadWriteMany, err = ParseBool(value)
			return err
		},
		"uid":  p.Owner.SetUID,
		"gid":  p.Owner.SetGID,
		"mode": p.Owner.SetMode,
	}
	maps.Copy(known, p.SubPath.setters())
	maps.Copy(known, p.Policy.setters())
	return known
}

func isKubernetesKey(key string) bool { return strings.HasPrefix(key, kubernetesPrefix) }

// SetSizeLimit sets the kind of limit from its name.
func (l *Layout) SetSizeLimit(name string) error {
	return oneOf(&l.SizeLimit, LimitPreferred, LimitRequired, LimitNone)(name)
}

// SetFSType sets the filesystem of image volumes from its name.
func (l *Layout) SetFSType(name string) error { return oneOf(&l.FSType, Ext4, XFS)(name) }

func (l *Layout) setPools(list string) error {
	l.Pools = strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for _, name := range l.Pools {
		if err := CheckPoolName(name); err != nil {
			return err
		}
	}
	return nil
}

var poolName = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$`)

// CheckPoolName refuses a name that no pool can have.
func CheckPoolName(name string) error {
	if !poolName.MatchString(name) {
		return Errorf(ErrInvalid, "%.80q is no pool name: use up to 63 letters, digits, '-', '_' and '.'", name)
	}
	return nil
}

// SetUID parses the owner's user id.
func (o *Owner) SetUID(text string) error {
	return number(&o.UID, 10, math.MaxInt32, "use a numeric user id")(text)
}

// SetGID parses the owner's group id.
func (o *Owner) SetGID(text string) error {
	return number(&o.GID, 10, math.MaxInt32, "use a numeric group id")(text)
}

// SetMode parses the mode bits.
func (o *Owner) SetMode(text string) error {
	return number(&o.Mode, 8, 0o7777, `use octal mode bits in quotes, such as "0770"`)(text)
}

// ParseBool takes the spellings of YAML.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("use true or false")
}

func number(target *uint32, base int, most uint64, cure string) func(string) error {
	return func(value string) error {
		parsed, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(value), "0o"), base, 32)
		if err != nil || parsed > most {
			return errors.New(cure)
		}
		*target = uint32(parsed)
		return nil
	}
}

// SnapshotParameters are a VolumeSnapshotClass's parameters.
type SnapshotParameters struct {
	RequireAtomic bool
	// Store is the name of a backup store's Secret, or "".
	Store string
}

var secretName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$`)

// ParseSnapshotParameters parses and checks a snapshot class's parameters. A snapshot must be atomic unless they say otherwise.
func ParseSnapshotParameters(values map[string]string) (p SnapshotParameters, err error) {
	var atomic string
	known := setters{
		"atomic": oneOf(&atomic, "preferred", "required"),
		"store": func(value string) error {
			p.Store = strings.TrimSpace(value)
			if !secretName.MatchString(p.Store) {
				return errors.New("use the name of a Secret in localpath's namespace")
			}
			return nil
		},
	}
	err = known.apply("snapshot parameter", values, isKubernetesKey)
	p.RequireAtomic = atomic != "preferred"
	return p, err
}
