package mirror

// Shadow stands before a destination that must not be asked anything after the first pass, since a pause would wait for
// the answer. It remembers which of the files with sums the destination has. Of any other it says that it is new, which is
// always safe: the file is then sent whole.
type Shadow struct {
	Destination

	// IsFirstPass lets questions through. Clear it after that pass.
	IsFirstPass bool

	path []*shadowEntry
	// names counts the entries that have each link id.
	names map[LinkID]int
}

// shadowEntry is a directory, or else a file.
type shadowEntry struct {
	name string
	// children is nil for a file.
	children map[string]*shadowEntry
	link     LinkID
}

// NewShadow comes before a mirror's first pass.
func NewShadow(to Destination) *Shadow {
	top := &shadowEntry{children: map[string]*shadowEntry{}}
	return &Shadow{Destination: to, IsFirstPass: true, path: []*shadowEntry{top}, names: map[LinkID]int{}}
}

func (s *Shadow) current() *shadowEntry { return s.path[len(s.path)-1] }

func (s *Shadow) forget(dir *shadowEntry, name string) {
	entry := dir.children[name]
	if entry == nil {
		return
	}
	for child := range entry.children {
		s.forget(entry, child)
	}
	delete(dir.children, name)
	if s.names[entry.link]--; s.names[entry.link] <= 0 {
		delete(s.names, entry.link)
	}
}

func (s *Shadow) remember(name string, link LinkID) {
	s.forget(s.current(), name)
	s.current().children[name] = &shadowEntry{name: name, link: link}
	if link != 0 {
		s.names[link]++
	}
}

// Enter implements Destination.
func (s *Shadow) Enter(name string) error {
	parent := s.current()
	if known := parent.children[name]; known == nil || known.children == nil {
		s.forget(parent, name)
		parent.children[name] = &shadowEntry{name: name, children: map[string]*shadowEntry{}}
	}
	s.path = append(s.path, parent.children[name])
	return s.Destination.Enter(name)
}

// Leave implements Destination.
func (s *Shadow) Leave(attributes Attributes) error {
	left := s.current()
	s.path = s.path[:len(s.path)-1]
	if len(left.children) == 0 {
		s.forget(s.current(), left.name)
	}
	return s.Destination.Leave(attributes)
}

// Prune implements Destination.
func (s *Shadow) Prune(keep Names) error {
	for name := range s.current().children {
		if !keep.Has(name) {
			s.forget(s.current(), name)
		}
	}
	return s.Destination.Prune(keep)
}

// Put implements Destination.
func (s *Shadow) Put(entry Entry) error {
	s.forget(s.current(), entry.Name)
	return s.Destination.Put(entry)
}

// Link implements Destination.
func (s *Shadow) Link(name string, id LinkID) error {
	if s.names[id] > 0 {
		s.remember(name, id)
	} else {
		s.forget(s.current(), name)
	}
	return s.Destination.Link(name, id)
}

// Open implements Destination.
func (s *Shadow) Open(entry Entry) (File, error) {
	known := s.current().children[entry.Name]
	isThere := known != nil && known.children == nil && known.link == 0
	if entry.Link != 0 {
		isThere = s.names[entry.Link] > 0
	}
	s.forget(s.current(), entry.Name)

	file, err := s.Destination.Open(entry)
	return shadowFile{File: file, shadow: s, entry: entry, isThere: isThere}, err
}

type shadowFile struct {
	File

	shadow  *Shadow
	entry   Entry
	isThere bool
}

func (f shadowFile) IsNew() (bool, error) {
	if f.shadow.IsFirstPass && !f.isThere {
		return f.File.IsNew()
	}
	return !f.isThere, nil
}

// Truncate is called for each file that has sums. A first pass keeps none for a small one.
func (f shadowFile) Truncate(size int64) error {
	if size >= largeFile || (size > blockSize && !f.shadow.IsFirstPass) {
		f.shadow.remember(f.entry.Name, f.entry.Link)
	}
	return f.File.Truncate(size)
}
