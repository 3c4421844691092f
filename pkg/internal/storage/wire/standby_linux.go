package wire

import (
	"io"
	"path/filepath"

	"github.com/localpath-csi/localpath/pkg/internal/storage/mirror"
)

// Standby is what a receiver of rounds needs of the copy's record.
type Standby interface {
	// JournalRoom returns how large the next journal may grow. It is 0 if the copy shows no instant, and so needs no journal.
	JournalRoom() int64
	// GiveUpInstant comes before the copy is changed in place.
	GiveUpInstant() error
	// Commit has the copy show the instant of a round whose journal is sealed.
	Commit(Round) error
	Confirm(Confirmation)
}

// Follow accepts the offer, and takes rounds until something fails. It may leave a journal.
func (r *Receiver) Follow(journal Journal, standby Standby) error {
	if err := r.accept(journal.Target); err != nil {
		return err
	}
	f := &following{conn: r.conn, journal: journal, standby: standby}
	defer f.closeRound()
	for {
		next, err := hear[step](r.conn)
		if err != nil {
			return err
		}
		if err := f.take(next); err != nil {
			return err
		}
	}
}

// following is the state of one Follow.
type following struct {
	conn    conn
	journal Journal
	standby Standby

	// While a round comes, it goes either to the writer, with the reader for the sender's questions, or in place.
	writer  *journalWriter
	reader  *mirror.Reader
	room    int64
	buffer  []byte
	inPlace *filling
	// prepared is set from Prepare to Commit.
	prepared *Round
}

func (f *following) take(next step) error {
	switch op := next.Operation; {
	case op == opCommit && f.prepared != nil:
		return f.commit()
	case f.prepared != nil || op == opFinish:
		return errOutOfTurn
	case op == opTry:
		return f.answer(reply{}, mirror.Try(filepath.Dir(f.journal.Path), next.Specimens))
	case op == opConfirm && next.Confirmation != nil && f.writer == nil && f.inPlace == nil:
		f.standby.Confirm(*next.Confirmation)
		return f.answer(reply{}, nil)
	}

	if err := f.chooseWay(); err != nil {
		return err
	}
	switch {
	case next.Operation == opPrepare && next.Round != nil:
		return f.answer(reply{}, f.prepare(*next.Round))
	case f.inPlace != nil:
		return f.inPlace.take(next)
	}
	return f.store(next)
}

func (f *following) answer(answer reply, err error) error {
	if err != nil {
		return err
	}
	return tell(f.conn, answer)
}

// chooseWay begins a round in a journal, and goes on in place once that has outgrown its room.
func (f *following) chooseWay() (err error) {
	if f.inPlace != nil {
		return nil
	}
	if f.writer == nil {
		f.room, f.buffer = f.standby.JournalRoom(), make([]byte, MaxWrite)
		if f.reader, err = mirror.OpenReader(f.journal.Dir); err != nil {
			f.reader = nil
			return err
		}
		if f.writer, err = f.journal.create(); err != nil {
			return err
		}
	}
	if f.writer.length < f.room {
		return nil
	}

	if err := f.writer.conn.out.Flush(); err != nil {
		return err
	}
	if err := f.standby.GiveUpInstant(); err != nil {
		return err
	}
	inPlace, err := f.journal.replay(io.NewSectionReader(f.writer.file, 0, f.writer.length))
	if err != nil {
		return err
	}
	f.closeRound()
	f.inPlace, inPlace.conn = inPlace, f.conn
	return f.journal.Remove()
}

// store answers a question from the copy as it is, and appends a change to the journal.
func (f *following) store(next step) (err error) {
	var data []byte
	switch op := next.Operation; {
	case op == opInventory:
		inventory, err := f.reader.Inventory()
		return f.answer(reply{Digests: inventory}, err)
	case op == opIsNew:
		return f.answer(reply{IsNew: f.reader.IsNew()}, nil)
	case op == opDigests:
		digests, err := f.reader.Digests(next.Offset, next.Length)
		return f.answer(reply{Digests: digests}, err)
	case op == opEnter:
		err = f.reader.Enter(next.Name)
	case op == opLeave:
		err = f.reader.Leave()
	case op == opOpen && next.Entry != nil:
		err = f.reader.Open(*next.Entry)
	case op == opWrite && next.Length >= 0 && next.Length <= MaxWrite:
		data = f.buffer[:next.Length]
		_, err = io.ReadFull(f.conn.in, data)
		err = broken(err)
	case op == opWrite || op == opSync || op == opCommit || op == opConfirm:
		return errOutOfTurn
	}
	if err != nil {
		return err
	}
	return f.writer.conn.put(next, data)
}

// prepare gives a round that has come in place an empty journal, so that all rounds are committed alike.
func (f *following) prepare(round Round) (err error) {
	defer f.closeRound()
	if f.inPlace != nil {
		if err := f.inPlace.local.Rest(round.Top); err != nil {
			return err
		}
		if f.writer, err = f.journal.create(); err != nil {
			return err
		}
	}
	f.prepared = &round
	return f.writer.seal(round)
}

// commit answers before it applies the round, since the journal makes that certain.
func (f *following) commit() error {
	round := *f.prepared
	f.prepared = nil
	if err := f.answer(reply{}, f.standby.Commit(round)); err != nil {
		return err
	}
	return f.journal.Apply()
}

func (f *following) closeRound() {
	if f.writer != nil {
		_ = f.writer.file.Close() // Sealing has synced all that counts.
	}
	if f.reader != nil {
		f.reader.Close()
	}
	if f.inPlace != nil {
		f.inPlace.close()
	}
	f.writer, f.reader, f.inPlace, f.buffer = nil, nil, nil, nil
}
