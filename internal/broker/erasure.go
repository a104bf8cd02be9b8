package broker

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// The layout of a record in one of the server's block files: a length, a
// sequence, and more that is not needed here. Flags take the top bits.
const (
	recordStart     = 12
	emptyRecordSize = 30
	lengthMask      = 1<<31 - 1
	tombstoneFlag   = 1 << 62
)

// undoHalfErasures repairs a stopped server's store after a crash in a secure delete.
//
// The server first appends a tombstone and then rewrites the block without the
// message. Killed in between, it comes back with the message deleted but its
// bytes on disk, where no request reaches them. Nothing else is written in between,
// so cutting that last tombstone off revives the message for the purge to erase.
func undoHalfErasures(storeFolder string) error {
	streams, err := fs.Glob(os.DirFS(storeFolder), "jetstream/*/streams/COUNTERSIGN_LOG_*/msgs")
	for _, stream := range streams {
		err = errors.Join(err, undoHalfErasure(filepath.Join(storeFolder, stream)))
	}
	return err
}

func undoHalfErasure(folder string) error {
	files, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	var blocks []string
	for _, file := range files {
		switch name := filepath.Join(folder, file.Name()); path.Ext(name) {
		case ".blk":
			blocks = append(blocks, name)
		case ".tmp": // An unfinished copy, which may hold what is to be erased.
			err = errors.Join(err, os.Remove(name))
		}
	}
	if err != nil || len(blocks) == 0 {
		return err
	}
	// Blocks are numbered without padding, and the newest is wanted first.
	slices.SortFunc(blocks, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(b, a)) })
	newest, err := os.ReadFile(blocks[0])
	var offset int
	var seq uint64
	for at, s := range records(newest) {
		offset, seq = at, s
	}
	if err != nil || seq&tombstoneFlag == 0 {
		return err
	}
	if whole, err := holdsWhole(blocks, seq&^tombstoneFlag); err != nil || !whole {
		return err
	}
	return os.Truncate(blocks[0], int64(offset))
}

// holdsWhole reports whether the message is still in one of the blocks, which are newest first.
func holdsWhole(blocks []string, wanted uint64) (bool, error) {
	for _, name := range blocks {
		block, err := os.ReadFile(name) //nolint:gosec // It is in the store's folder.
		if err != nil {
			return false, err
		}
		reached := false
		for _, seq := range records(block) { // Flags put erased records and tombstones above every sequence.
			if seq == wanted {
				return true, nil
			}
			reached = reached || seq < wanted
		}
		if reached {
			break
		}
	}
	return false, nil
}

// records yields the offset and flagged sequence of each complete record.
func records(block []byte) iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		for at := 0; at+recordStart <= len(block); {
			length := int(binary.LittleEndian.Uint32(block[at:]) & lengthMask)
			if length < emptyRecordSize || at+length > len(block) || !yield(at, binary.LittleEndian.Uint64(block[at+4:])) {
				return
			}
			at += length
		}
	}
}
