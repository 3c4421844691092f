package tenant

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
)

// largestAnswer fits in one object, where it is written in base64.
const largestAnswer = 1 << 20

// encode takes the results of a call.
func encode[T any](answer T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(writer).Encode(answer), writer.Close()); err != nil {
		return nil, err
	}
	if packed.Len() > largestAnswer {
		return nil, errors.New("the namespace has too many volumes and snapshots for one answer: ask the cluster's admin to run the command")
	}
	return packed.Bytes(), nil
}

func decode[T any](packed []byte) (answer T, err error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(reader).Decode(&answer)
	}
	return answer, err
}
