// Runs queries with clickhouse-go, connecting and scanning as version 4.20 of Grafana's ClickHouse plugin does.
// It reads a job from standard input, and writes a result for each query. Both are JSON.
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"
	"regexp"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

type job struct {
	Address, Path, Protocol, Database, Username, Password string
	TimeoutSeconds                                        int
	Queries                                               []string
}

type column struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	GoType string `json:"go_type"`
}

type result struct {
	Columns []column `json:"columns"`
	Rows    [][]any  `json:"rows"`
	Error   string   `json:"error,omitempty"`
}

// A dashboard asks for its panels at once.
const atOnce = 4

var (
	plainTypes = map[string]any{
		"UInt8": uint8(0), "UInt16": uint16(0), "UInt32": uint32(0), "UInt64": uint64(0),
		"Int8": int8(0), "Int16": int16(0), "Int32": int32(0), "Int64": int64(0),
		"Float32": float32(0), "Float64": float64(0), "Bool": false, "String": "",
		"Date": time.Time{}, "DateTime": time.Time{}, "DateTime64": time.Time{}, "Enum8": "", "Enum16": "",
	}
	plain         = regexp.MustCompile(`^(Nullable\()?(\w+)`)
	shownAsJSON   = regexp.MustCompile(`^(Array|Map|Tuple)\(`)
	codedAsString = regexp.MustCompile(`^LowCardinality\((String|Nullable\(String\))\)$`)
)

// The plugin chooses what to scan into by the column's ClickHouse type, not by what the driver suggests.
func scanType(name string) (reflect.Type, error) {
	if shownAsJSON.MatchString(name) {
		return reflect.TypeFor[any](), nil
	}
	parts := plain.FindStringSubmatch(codedAsString.ReplaceAllString(name, "$1"))
	zero, known := plainTypes[parts[2]]
	if !known {
		return nil, fmt.Errorf("no converter is known for %s", name)
	}
	if parts[1] != "" {
		return reflect.PointerTo(reflect.TypeOf(zero)), nil
	}
	return reflect.TypeOf(zero), nil
}

func connect(asked job) (*sql.DB, error) {
	options := &clickhouse.Options{
		Addr:        []string{asked.Address},
		Auth:        clickhouse.Auth{Database: asked.Database, Username: asked.Username, Password: asked.Password},
		HttpUrlPath: asked.Path,
		Protocol:    clickhouse.Native,
		Compression: &clickhouse.Compression{Method: clickhouse.CompressionLZ4},
		DialTimeout: 10 * time.Second,
		ReadTimeout: time.Duration(asked.TimeoutSeconds) * time.Second,
	}
	if asked.Protocol == "http" {
		options.Protocol, options.Compression.Method = clickhouse.HTTP, clickhouse.CompressionGZIP
	}
	db := clickhouse.OpenDB(options)
	db.SetMaxOpenConns(atOnce)
	ctx, cancel := context.WithTimeout(context.Background(), options.DialTimeout)
	defer cancel()
	return db, db.PingContext(ctx)
}

func read(db *sql.DB, query string, timeout time.Duration, into *result) error {
	// The driver turns the deadline into the setting max_execution_time.
	ctx, cancel := context.WithTimeout(clickhouse.Context(context.Background(), clickhouse.WithUserLocation(time.UTC)), timeout)
	defer cancel()
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	types := make([]reflect.Type, len(columns))
	for at, each := range columns {
		if types[at], err = scanType(each.DatabaseTypeName()); err != nil {
			return err
		}
		into.Columns = append(into.Columns, column{each.Name(), each.DatabaseTypeName(), types[at].String()})
	}
	for rows.Next() {
		row := make([]any, len(types))
		for at, each := range types {
			row[at] = reflect.New(each).Interface()
		}
		if err := rows.Scan(row...); err != nil {
			return err
		}
		if _, err := json.Marshal(row); err != nil { // NaN, which a panel would show in place of "unknown"
			return err
		}
		into.Rows = append(into.Rows, row)
	}
	return rows.Err()
}

func main() {
	var asked job
	if err := json.NewDecoder(os.Stdin).Decode(&asked); err != nil {
		log.Fatal(err)
	}
	db, err := connect(asked)
	if err != nil {
		log.Fatal("cannot connect: ", err)
	}
	results, turns := make([]result, len(asked.Queries)), make(chan bool, atOnce)
	var running sync.WaitGroup
	for at, query := range asked.Queries {
		turns <- true
		running.Go(func() {
			defer func() { <-turns }()
			results[at] = result{Columns: []column{}, Rows: [][]any{}}
			if err := read(db, query, time.Duration(asked.TimeoutSeconds)*time.Second, &results[at]); err != nil {
				results[at].Error = err.Error()
			}
		})
	}
	running.Wait()
	if err := json.NewEncoder(os.Stdout).Encode(results); err != nil {
		log.Fatal(err)
	}
}
