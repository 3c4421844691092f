package control_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/localpath-csi/localpath/pkg/api/v1"
	h "github.com/localpath-csi/localpath/tests/internal/harness"
)

// awaitSwapOrder returns as soon as the node has been told to swap.
func (d *database) awaitSwapOrder() {
	d.T.Helper()
	var first api.LocalPathVolume
	require.Eventually(d.T, func() bool {
		err := d.Get(d.T.Context(), client.ObjectKeyFromObject(d.volumes[0]), &first)
		asked := first.Spec.Rollback
		return err == nil && (asked == nil || asked.Members[0].Kept != "")
	}, h.Patience, time.Millisecond)
}

// seenByAPod waits, as a pod does, until both volumes can be mounted.
func (d *database) seenByAPod(driver *h.Driver) string {
	d.T.Helper()
	var files []string
	for _, object := range d.volumes {
		v := h.Volume{Volume: &csi.Volume{VolumeId: object.Spec.Handle}}
		request := driver.PublishRequest(v)
		h.Eventually(d.T, func(c *assert.CollectT) {
			_, err := driver.NodePublishVolume(d.T.Context(), request)
			assert.NoError(c, err)
		})
		defer driver.Unpublish(v, request.GetTargetPath())
		files = append(files, filepath.Join(request.GetTargetPath(), "file"))
	}
	return h.Run(d.T, "paste", files...)
}

func TestARollbackUnderKillsLeavesWhollyOldOrWhollyNewData(t *testing.T) {
	h.Long(t)
	seed := h.Setting("SEED", 1)
	t.Logf("replay with: make soak SEED=%d", seed)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	d := startDatabase(t, false)
	driver := d.machine.Driver()
	d.write("old")
	snapshot := d.snapshot("pod/db")[0]

	outcomes := map[string]int{}
	for round := range h.Setting("ROLLBACKS", 3) {
		present := fmt.Sprint("new", round)
		d.write(present)
		d.Localpath("rollback", "-n", d.Name, "data", "--to", snapshot, "--wait=false")
		request := &api.LocalPathRollback{}
		h.Eventually(t, func(c *assert.CollectT) {
			d.Read(c, d.Name+".data-rollback", request)
			assert.NotEmpty(c, request.Status.Phase)
		})

		// The seed picks the moment. The swap itself is so short that it gets two kills in three.
		if round%3 == 0 {
			time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			d.controller.Kill()
			d.controller.Start()
		} else {
			d.awaitSwapOrder()
			time.Sleep(time.Duration(random.IntN(12000)) * time.Microsecond)
		}
		d.machine.Kill()
		outcomes["killed at "+d.stagesOnDisk()]++

		isCancelled := round%3 == 2
		if isCancelled {
			d.Remove(request)
			h.Eventually(t, func(c *assert.CollectT) {
				var first api.LocalPathVolume
				d.Read(c, d.volumes[0].Name, &first)
				assert.Nil(c, first.Spec.Rollback)
			})
		}
		driver.Restart()

		if !isCancelled {
			h.Eventually(t, func(c *assert.CollectT) {
				d.Read(c, request.Name, request)
				assert.Equal(c, api.RollbackDone, request.Status.Phase, request.Status.Message)
			})
			for _, name := range request.Status.Kept {
				_, kept := d.Taken(name)
				require.Equal(t, present, h.Run(t, "cat", kept.Status.Path+"/file"))
			}
		}
		require.NoError(t, client.IgnoreNotFound(d.Delete(t.Context(), request)))
		seen := d.seenByAPod(driver)
		if isCancelled && seen == present+"\t"+present {
			outcomes["dropped"]++
			continue
		}
		require.Equal(t, "old\told", seen, "round %d", round)
		outcomes["rolled back"]++
	}
	t.Log(outcomes)
}

// stagesOnDisk says how far each volume's record is.
func (d *database) stagesOnDisk() (stages string) {
	d.T.Helper()
	for _, v := range d.volumes {
		text, err := os.ReadFile(filepath.Join(filepath.Dir(v.Status.Path), ".localpath", "volumes", v.Spec.Handle+".json"))
		require.NoError(d.T, err)
		var record struct{ Rollback struct{ Stage string } }
		require.NoError(d.T, json.Unmarshal(text, &record))
		stages += "/" + cmp.Or(record.Rollback.Stage, "free")
	}
	return stages[1:]
}

func TestRollbacksOfEveryKindAndThoseThatEndUnseenOrAreCancelled(t *testing.T) {
	d := startDatabase(t, false)
	driver := d.machine.Driver()
	d.Claim("image", "localpath-strict", "16Mi", h.On(d.machine.Node.Name))
	d.Claim("block", "localpath", "16Mi", h.On(d.machine.Node.Name), h.Block)
	d.Pod("kinds", h.Using("image"), h.Using("block"), h.Needing("no", "node"))
	inEach := func(script string) (outputs []string) {
		for _, name := range []string{"image", "block"} {
			v := h.Volume{Volume: &csi.Volume{VolumeId: d.Volume(d.Bound(name)).Spec.Handle}, Kind: h.Kind{Block: name == "block"}}
			target := driver.Publish(v)
			file := map[string]string{"image": target + "/file", "block": target}[name]
			outputs = append(outputs, h.Run(t, "sh", "-ec", script, file))
			driver.Unpublish(v, target)
		}
		return outputs
	}

	inEach(`echo old 1<>"$0"`)
	snapshot := d.snapshot("pod/kinds")[0]
	for _, name := range []string{"image", "block"} {
		d.Merge(&h.Claim{ObjectMeta: d.Meta(name)}, `{"spec":{"resources":{"requests":{"storage":"64Mi"}}}}`)
		h.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, 64*h.MiB, d.Volume(d.Bound(name)).Status.Size.Value()) })
	}
	inEach(`echo new 1<>"$0"`)

	d.Localpath("rollback", "-n", d.Name, "image", "--to", snapshot)
	require.Equal(t, []string{"old", "old"}, inEach(`head -c 3 "$0"`))
	inEach(`dd if=/dev/zero of="$0" bs=1M count=63 conv=fsync status=none`)

	t.Log("A rollback that has ended unseen is reported, and not done twice.")
	d.write("old")
	rollback := []string{"rollback", "-n", d.Name, "data", "--to", d.snapshot("pod/db")[0]}
	awaitMessage := func(text string) {
		h.Eventually(t, func(c *assert.CollectT) {
			var request api.LocalPathRollback
			d.Read(c, d.Name+".data-rollback", &request)
			assert.Contains(c, request.Status.Message, text)
		})
	}
	d.write("precious")
	d.Localpath(append(rollback, "--wait=false")...)
	awaitMessage("rolled back")
	output, err := d.CLI(rollback...)
	require.ErrorContains(t, err, "nothing was changed now")
	_, forward, _ := strings.Cut(output, "To go forward again: localpath ")
	d.Localpath(strings.Fields(forward)...)
	require.Equal(t, "precious\tprecious", d.read())

	t.Log("One that is cancelled leaves no snapshot to be taken of other data.")
	before := d.snapshotNames(t)
	d.snapshotController.Kill()
	d.Localpath(append(rollback, "--wait=false")...)
	awaitMessage("waiting for the snapshot-controller")
	d.Kubectl(t, "delete", "localpathrollback", d.Name+".data-rollback")
	h.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, before, d.snapshotNames(c)) })
	d.snapshotController.Start()
	require.Equal(t, "precious\tprecious", d.seenByAPod(driver))
}
