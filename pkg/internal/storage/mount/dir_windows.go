package mount

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// Dir is an open directory. A link can only name it by path, so every level of that path is held open:
// while it is, none can be renamed, removed or turned into a junction.
type Dir struct {
	// Names leads from the root to the directory, spelt as on disk.
	Names []string

	path   string
	levels []string
	held   []windows.Handle
}

func openRoot(path string) (*Dir, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	return &Dir{path: path}, nil
}

// Close releases the directory.
func (d *Dir) Close() { closeAll(d.held) }

func closeAll(handles []windows.Handle) {
	for _, handle := range handles {
		_ = windows.CloseHandle(handle)
	}
}

func (d *Dir) entries() ([]string, error) {
	dir, err := os.Open(d.path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

func (d *Dir) enter(name string) error {
	path := filepath.Join(d.path, name)
	handle, err := hold(path, windows.FILE_SHARE_READ)
	if err != nil {
		return err
	}
	d.path, d.levels, d.held = path, append(d.levels, path), append(d.held, handle)
	return nil
}

// The new directory inherits the root's ACL.
func (d *Dir) mkdir(name string) error { return os.Mkdir(filepath.Join(d.path, name), 0o700) }

// hold opens a real directory, and denies others all that share does not name.
func hold(path string, share uint32) (windows.Handle, error) {
	name, err := windows.UTF16PtrFromString(`\\?\` + path)
	if err != nil {
		return 0, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_READ, share, nil, windows.OPEN_EXISTING,
		windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return 0, &os.PathError{Op: "open", Path: path, Err: err}
	}
	var info windows.ByHandleFileInformation
	err = windows.GetFileInformationByHandle(handle, &info)
	const kind = windows.FILE_ATTRIBUTE_DIRECTORY | windows.FILE_ATTRIBUTE_REPARSE_POINT
	if err == nil && info.FileAttributes&kind != windows.FILE_ATTRIBUTE_DIRECTORY {
		err = notADirectory(filepath.Base(path))
	}
	if err != nil {
		_ = windows.CloseHandle(handle)
		return 0, err
	}
	return handle, nil
}
