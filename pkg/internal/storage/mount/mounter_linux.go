package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	mountutils "k8s.io/mount-utils"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// EnforcesReadOnly reports whether a publication can itself be read-only.
const EnforcesReadOnly = true

// Mounter publishes by bind mount.
type Mounter struct {
	// scratch holds mounts that last for one call.
	scratch string
	utils   mountutils.Interface
	// spare has empty directories in scratch. Using them again keeps an idle standby from writing to the disk.
	spare chan string
}

// New returns a Mounter, and removes the mounts that a killed predecessor left in scratch.
func New(scratch string) (*Mounter, error) {
	m := &Mounter{scratch: scratch, utils: mountutils.NewWithoutSystemd(""), spare: make(chan string, 16)}
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, err
	}
	leftovers, err := os.ReadDir(scratch)
	if err != nil {
		return nil, err
	}
	for _, entry := range leftovers {
		if err := m.Unpublish(filepath.Join(scratch, entry.Name())); err != nil {
			return nil, err
		}
	}
	return m, m.removeAliases()
}

// IsPublished asks the kernel whether anything is mounted at the target.
func (m *Mounter) IsPublished(target string) (bool, error) {
	mounted, err := m.utils.IsMountPoint(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case mountutils.IsCorruptedMnt(err):
		return true, nil
	}
	return mounted, err
}

// Shows reports whether the target is the directory, with no looser flags than asked.
func (*Mounter) Shows(target string, dir *Dir, options volume.MountOptions) (same, strict bool) {
	var have, want unix.Stat_t
	var fs unix.Statfs_t
	if errors.Join(unix.Stat(target, &have), unix.Fstat(dir.fd(), &want), unix.Statfs(target, &fs)) != nil {
		return false, false
	}
	flags := map[string]int64{"ro": unix.ST_RDONLY, "nosuid": unix.ST_NOSUID, "nodev": unix.ST_NODEV, "noexec": unix.ST_NOEXEC}
	lacking := slices.ContainsFunc(flagsOf(options), func(name string) bool { return fs.Flags&flags[name] != flags[name] })
	return have.Dev == want.Dev && have.Ino == want.Ino, !lacking
}

func flagsOf(options volume.MountOptions) []string {
	if options.ReadOnly {
		return append(slices.Clone(options.Flags), "ro")
	}
	return options.Flags
}

// Publish binds the open directory itself, so a link swapped into its path changes nothing.
func (m *Mounter) Publish(dir *Dir, target string, options volume.MountOptions) error {
	if err := os.MkdirAll(target, 0o750); err != nil {
		return err
	}
	flags := flagsOf(options)
	if len(flags) == 0 {
		return m.bind(dir.Path(), target, nil)
	}
	// A bind gets its flags from a remount, which a crash can skip and which never propagates to kubelet's
	// namespace. A bind of a finished bind has them from its first instant, everywhere.
	return m.inScratch(func(finished string) error {
		if err := m.bind(dir.Path(), finished, flags); err != nil {
			return err
		}
		if slices.Contains(flags, "exec") {
			if err := allowExec(finished); err != nil {
				return err
			}
		}
		return m.bind(finished, target, flags)
	})
}

// allowExec clears the noexec that a bind has from its pool. Mount-utils cannot: it always adds the source's flags.
func allowExec(bind string) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(bind, &fs); err != nil {
		return &os.PathError{Op: "statfs", Path: bind, Err: err}
	}

	// These have the same values for statfs and mount. The kernel itself keeps the atime flags.
	kept := uintptr(fs.Flags) & (unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV)
	if err := unix.Mount("", bind, "", unix.MS_REMOUNT|unix.MS_BIND|kept, ""); err != nil {
		return &os.PathError{Op: "remount with exec", Path: bind, Err: err}
	}
	return nil
}

// PublishDevice binds a device node onto a file at the target.
func (m *Mounter) PublishDevice(device, target string) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o750); err != nil {
		return err
	}
	if err := unix.Mknod(target, unix.S_IFREG|0o600, 0); err != nil && !errors.Is(err, fs.ErrExist) {
		return &os.PathError{Op: "create", Path: target, Err: err}
	}
	return m.bind(device, target, nil)
}

func (m *Mounter) bind(source, target string, flags []string) error {
	return m.utils.MountSensitiveWithoutSystemdWithMountFlags(source, target, "", append([]string{"bind"}, flags...), nil, []string{"--no-canonicalize"})
}

// Unpublish unmounts the target and removes it. It never removes a target's contents.
func (m *Mounter) Unpublish(target string) error {
	for {
		published, err := m.IsPublished(target)
		if err != nil {
			return err
		}
		if !published {
			break
		}
		// Not a lazy unmount: a volume that is still in use must not look free.
		if err := unix.Unmount(target, unix.UMOUNT_NOFOLLOW); err != nil {
			return &os.PathError{Op: "unmount", Path: target, Err: err}
		}
	}
	if info, err := os.Lstat(target); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		return volume.Errorf(volume.ErrInvalid, "target %s is a file with contents, so it is none of ours", target)
	}
	if err := os.Remove(target); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// WithFilesystem mounts a device for the length of work. Binds made meanwhile keep the filesystem alive,
// so there is no staging mount to count users of, or to leak.
func (m *Mounter) WithFilesystem(device string, fsType volume.FSType, options string, work func(root string) error) error {
	return m.inScratch(func(root string) error {
		if err := unix.Mount(device, root, string(fsType), 0, options); err != nil {
			return fmt.Errorf("mount %s as %s: %w", device, fsType, err)
		}
		return work(root)
	})
}

func (m *Mounter) inScratch(work func(path string) error) error {
	path, err := m.takeScratchDir()
	if err != nil {
		return err
	}
	workErr := work(path)
	// A child process that is being started may hold one of our descriptors for an instant.
	if err := unix.Unmount(path, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
		return errors.Join(workErr, err)
	}
	select {
	case m.spare <- path:
		return workErr
	default:
		return errors.Join(workErr, os.Remove(path))
	}
}

func (m *Mounter) takeScratchDir() (string, error) {
	select {
	case path := <-m.spare:
		return path, nil
	default:
		return os.MkdirTemp(m.scratch, "")
	}
}
