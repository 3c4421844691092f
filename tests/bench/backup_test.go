package bench_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// backupSite is one node with an ext4 pool, and a REST server on loopback.
type backupSite struct {
	*h.Space

	node  *h.Machine
	disk  *h.Disk
	store *h.Store
}

func startBackupSite(b *testing.B) backupSite {
	b.Helper()
	cluster := h.UpFor(b, h.Latest, 0)
	require.NoError(b, cluster.Install())
	cluster.StartSnapshotController(b, "--kube-api-qps=100")
	s := backupSite{Space: cluster.NewSpace(b), disk: h.NewDisk(b, "ext4", 40*h.GiB), store: h.StartRESTStore(b, h.TempDir(b))}
	s.StartController()
	s.node = s.NewMachine(h.MiB)
	s.node.Join("node", nil, "--pool", "default="+s.disk.Path)
	s.AddStore("rest", s.store.Settings)

	// A store's catalogue is made once, by its first backup.
	s.volume("first")
	s.Backup("first")
	return s
}

func (s backupSite) volume(name string) (dir string) {
	s.Claim(name, "localpath", "2Gi", h.On("node"))
	return s.Volume(s.Bound(name)).Status.Path
}

// timeBackup returns the milliseconds from the VolumeSnapshot's creation to its local copy's end, and from there to ready.
func (s backupSite) timeBackup(name, claim string) (local, upload float64) {
	copies, err := s.Watch(s.T.Context(), &api.LocalPathSnapshotList{})
	require.NoError(s.T, err)
	defer copies.Stop()
	defer time.AfterFunc(3*h.Patience, copies.Stop).Stop()

	var times samples
	times.time(func() {
		s.Add(&snapshotv1.VolumeSnapshot{ObjectMeta: s.Meta(name), Spec: snapshotv1.VolumeSnapshotSpec{
			VolumeSnapshotClassName: new("rest"), Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim},
		}})
		for event := range copies.ResultChan() {
			object, ok := event.Object.(*api.LocalPathSnapshot)
			if ok && object.Spec.Backup.Name == name && object.Status.Taken != nil {
				break
			}
		}
	})
	times.time(func() { s.wait("jsonpath={.status.readyToUse}=true", "volumesnapshot/"+name) })
	return times[0], times[1]
}

func (s backupSite) wait(condition, object string) {
	s.Kubectl(s.T, "-n", s.Name, "wait", "--for", condition, object, "--timeout=9m")
}

// settle keeps one step's late work out of the next one's time.
func (s backupSite) settle() {
	time.Sleep(time.Second)
	h.Run(s.T, "sync")
}

func BenchmarkBackup(b *testing.B) {
	s := startBackupSite(b)
	var local, upload, restore, plainBackup, plainRestore, plainSync samples
	var best bounds
	var dir, claim string
	for round := range 5 {
		claim = fmt.Sprint("data", round)
		dir = s.volume(claim)
		h.Run(b, "dd", "if=/dev/urandom", "of="+dir+"/file", "bs=1M", "count=1024")
		s.settle()

		plain, target := fmt.Sprint("plain", round), s.disk.Path+"/plain"
		plainBackup.time(func() {
			s.store.Restic(b, plain, "init")
			s.store.Restic(b, plain, "backup", dir)
		})
		s.settle()
		copied, uploaded := s.timeBackup(claim, claim)
		local, upload = append(local, copied), append(upload, uploaded)
		s.settle()

		best.measure(b, dir, h.GiB)
		s.settle()
		plainRestore.timeCopy(b, func() { s.store.Restic(b, plain, "restore", "latest", "--target", target) })
		plainSync.time(func() { h.Run(b, "sync", "-f", target) })
		s.settle()
		restore.timeCopy(b, func() {
			s.Claim(claim+"-again", "localpath", "2Gi", h.On("node"), h.From("VolumeSnapshot", claim))
			s.wait("jsonpath={.status.phase}=Bound", "pvc/"+claim+"-again")
		})
		require.NoError(b, os.RemoveAll(target))
	}

	b.Run("first backup of 1GiB", func(b *testing.B) {
		report(b, local.median(), "local-copy-ms")
		report(b, upload.median(), "upload-ms")
		report(b, plainBackup.median(), "restic-ms")
		atMost(b, upload.median()/plainBackup.median(), 1.2, "x-restic")
	})
	b.Run("restore of 1GiB", func(b *testing.B) {
		report(b, restore.median(), "restore-ms")
		report(b, plainRestore.median(), "restic-ms")
		report(b, plainSync.median(), "its-sync-ms")
		best.compare(b, restore)
	})
	b.Run("after 1 percent is rewritten", func(b *testing.B) {
		repository := s.Bound(claim).Name
		before := s.store.Size(b, repository)
		h.Run(b, "dd", "if=/dev/urandom", "of="+dir+"/file", "bs=1k", "count=10486", "seek=500001", "conv=notrunc")
		s.timeBackup("second", claim)
		atMost(b, 100*float64(s.store.Size(b, repository)-before)/float64(h.GiB), 5, "percent-uploaded")
	})
}

// The driver's container holds restic too, so the two count together.
func BenchmarkBackupMemory(b *testing.B) {
	s := startBackupSite(b)
	dir := s.volume("data")
	fillWithFiles(b, dir, 1_000_000, 0)

	var restic float64
	var watching sync.WaitGroup
	ctx, stop := context.WithCancel(b.Context())
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			for _, child := range s.node.Children() {
				status, _ := child.NewStatus()
				restic = max(restic, inMiB(status.RssAnon))
			}
		}
	})
	driver := peakAnon(b, s.node.Process, func() { s.timeBackup("data", "data") })
	stop()
	watching.Wait()

	atMost(b, driver, 100, "MiB-driver")
	report(b, restic, "MiB-restic")
}
