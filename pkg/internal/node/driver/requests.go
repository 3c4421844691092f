package driver

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/localpath-csi/localpath/pkg/internal/storage/store"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const defaultSize = volume.GiB

func required(field, value string) error {
	switch {
	case value == "":
		return volume.Errorf(volume.ErrInvalid, "%s is missing", field)
	case len(value) > volume.MaxValueLength:
		return volume.Errorf(volume.ErrInvalid, "%s is %d bytes long, and the limit is %d", field, len(value), volume.MaxValueLength)
	}
	return nil
}

func parseTarget(target string) (string, error) {
	if err := required("the target path", target); err != nil {
		return "", err
	}
	// Kubelet on Windows may leave the drive out.
	if target[0] != '/' && target[0] != '\\' && !filepath.IsAbs(target) {
		return "", volume.Errorf(volume.ErrInvalid, "target path %q is not absolute", target)
	}
	return filepath.Abs(target)
}

// access is a parsed volume capability.
type access struct {
	block        bool
	singleWriter bool
	// manyNodes is granted to a new volume only by its class. The pods all come to one node, by the PV's affinity.
	manyNodes bool
	fsType    string
	options   volume.MountOptions
}

func parseCapability(capability *csi.VolumeCapability) (access, error) {
	if capability.GetAccessType() == nil {
		return access{}, volume.Errorf(volume.ErrInvalid, "the volume capability, or its access type, is missing")
	}
	options, err := volume.ParseMountOptions(capability.GetMount().GetMountFlags())
	parsed := access{block: capability.GetBlock() != nil, fsType: capability.GetMount().GetFsType(), options: options}
	switch mode := capability.GetAccessMode().GetMode(); mode {
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER:
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER:
		parsed.singleWriter = true
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY:
		parsed.options.ReadOnly = true
	case csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:
		parsed.manyNodes = true
	case csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY:
		parsed.manyNodes, parsed.options.ReadOnly = true, true
	default:
		return parsed, volume.Errorf(volume.ErrInvalid, "access mode %s is not served, since a volume lies on one node: use ReadWriteOnce or ReadWriteOncePod", mode)
	}
	return parsed, err
}

// parseSpec reads what the class parameters and the capabilities say of a volume.
func parseSpec(name string, values map[string]string, capabilities []*csi.VolumeCapability) (volume.Spec, error) {
	parameters, err := volume.ParseParameters(values)
	if err != nil {
		return volume.Spec{}, err
	}
	spec := volume.Spec{Name: name, Layout: parameters.Layout, Claim: parameters.Claim, Recipe: volume.Recipe{SubPath: parameters.SubPath}}
	if name != "" {
		data := volume.TemplateData{PVName: name, PVC: volume.ClaimMeta{Name: spec.Claim.Name, Namespace: spec.Claim.Namespace}}
		if err := parameters.Naming.Apply(&spec, data); err != nil {
			return spec, err
		}
		spec.Recipe.KeepDeleted = parameters.Policy.KeepDeleted
	}
	for i, capability := range capabilities {
		wanted, err := parseCapability(capability)
		if err != nil {
			return spec, err
		}
		if wanted.manyNodes && !parameters.ReadWriteMany {
			return spec, volume.Errorf(volume.ErrInvalid, "access mode %s is asked, %s", capability.GetAccessMode().GetMode(), volume.OneNodeAdvice)
		}
		if i > 0 && wanted.block != spec.Block {
			return spec, volume.Errorf(volume.ErrInvalid, "volume modes Block and Filesystem are both asked: choose one")
		}
		spec.Block = wanted.block
		if wanted.fsType != "" && spec.Kind() == volume.Image {
			if err := spec.SetFSType(wanted.fsType); err != nil {
				return spec, volume.Errorf(volume.ErrInvalid, "fsType is %.64q: %w", wanted.fsType, err)
			}
		}
	}
	return spec, parameters.SubPath.CheckMode(spec.Block)
}

func parseRange(r *csi.CapacityRange) (size, limit int64, err error) {
	size, limit = r.GetRequiredBytes(), r.GetLimitBytes()
	if size < 0 || limit < 0 || (limit > 0 && size > limit) {
		return 0, 0, volume.Errorf(volume.ErrInvalid, "%d bytes are required, but the limit is %d", size, limit)
	}
	return cmp.Or(size, min(cmp.Or(limit, defaultSize), defaultSize)), limit, nil
}

func parseSource(source *csi.VolumeContentSource) (volume.Source, error) {
	parsed := volume.Source{Volume: volume.ID(source.GetVolume().GetVolumeId()), Snapshot: volume.ID(source.GetSnapshot().GetSnapshotId())}
	if source != nil && parsed == (volume.Source{}) {
		return parsed, volume.Errorf(volume.ErrInvalid, "the content source names neither a volume nor a snapshot")
	}
	return parsed, nil
}

// page returns part of a list in order of id. The token is the next id, so it stays good when others come and go.
func page(infos []store.Info, token string, most int32) (part []store.Info, next string, err error) {
	const prefix = "from:"
	if most < 0 {
		return nil, "", volume.Errorf(volume.ErrInvalid, "max_entries is negative")
	}
	if token != "" {
		first, isOurs := strings.CutPrefix(token, prefix)
		if !isOurs || first == "" {
			return nil, "", status.Errorf(codes.Aborted, "token %.64q is none of ours: start again without one", token)
		}
		infos = slices.DeleteFunc(infos, func(info store.Info) bool { return string(info.ID) < first })
	}
	if most > 0 && len(infos) > int(most) {
		return infos[:most], prefix + string(infos[most].ID), nil
	}
	return infos, "", nil
}

var deviceMapPath = regexp.MustCompile(`/volumeDevices/([^/]+)/dev/([^/]+)$`)

// publishedPath returns the target behind a path that kubelet wants statistics for. For a block volume, kubelet names
// its own mount of the pod's device, volumeDevices/PV/dev/POD, and not the target, volumeDevices/publish/PV/POD.
func publishedPath(path string) string {
	return deviceMapPath.ReplaceAllString(path, "/volumeDevices/publish/$1/$2")
}
