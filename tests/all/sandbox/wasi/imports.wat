;; The part of WASI that the tests call, at several versions, as the core instance $wasi.
(import "wasi:io/error@0.2.0" (instance $error (export "error" (type (sub resource)))))
(alias export $error "error" (type $error))
(import "wasi:io/poll@0.2.0" (instance $poll
  (export "pollable" (type $pollable (sub resource)))
  (export "[method]pollable.block" (func (param "self" (borrow $pollable))))))
(alias export $poll "pollable" (type $pollable))
(import "wasi:io/streams@0.2.3" (instance $streams
  (export "input-stream" (type $input (sub resource)))
  (export "output-stream" (type $output (sub resource)))
  (type $cases (variant (case "last-operation-failed" (own $error)) (case "closed")))
  (export "stream-error" (type $failure (eq $cases)))
  (export "[method]input-stream.blocking-read"
    (func (param "self" (borrow $input)) (param "len" u64) (result (result (list u8) (error $failure)))))
  (export "[method]output-stream.blocking-write-and-flush"
    (func (param "self" (borrow $output)) (param "contents" (list u8)) (result (result (error $failure)))))))
(alias export $streams "input-stream" (type $input))
(alias export $streams "output-stream" (type $output))
(import "wasi:cli/stdin@0.2.3" (instance $stdin (export "get-stdin" (func (result (own $input))))))
(import "wasi:cli/stderr@0.2.3" (instance $stderr (export "get-stderr" (func (result (own $output))))))
(import "wasi:cli/exit@0.2.3" (instance $exit (export "exit" (func (param "status" (result))))))
(import "wasi:clocks/monotonic-clock@0.2.99" (instance $monotonic
  (export "now" (func (result u64)))
  (export "subscribe-duration" (func (param "when" u64) (result (own $pollable))))))
(import "wasi:clocks/wall-clock@0.2.99" (instance $wall
  (type $fields (record (field "seconds" u64) (field "nanoseconds" u32)))
  (export "datetime" (type $datetime (eq $fields)))
  (export "now" (func (result $datetime)))))
(import "wasi:random/random@0.2.6" (instance $random
  (export "get-random-u64" (func (result u64)))
  (export "get-random-bytes" (func (param "len" u64) (result (list u8))))))
(import "wasi:random/insecure-seed@0.2.6" (instance $seed
  (export "insecure-seed" (func (result (tuple u64 u64))))))
(import "wasi:http/types@0.2.6" (instance $http
  (export "fields" (type $fields (sub resource)))
  (export "[constructor]fields" (func (result (own $fields))))))

;; Every list that the host returns is put at 256.
(core module $owner
  (memory (export "memory") 2)
  (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 256)))
(core instance $owner (instantiate $owner))
(alias core export $owner "memory" (core memory $shared))
(alias core export $owner "realloc" (core func $lists))

(core func $block (canon lower (func $poll "[method]pollable.block")))
(core func $read
  (canon lower (func $streams "[method]input-stream.blocking-read") (memory $shared) (realloc $lists)))
(core func $write
  (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $shared)))
(core func $stdin (canon lower (func $stdin "get-stdin")))
(core func $stderr (canon lower (func $stderr "get-stderr")))
(core func $close (canon resource.drop $output))
(core func $exit (canon lower (func $exit "exit")))
(core func $ticks (canon lower (func $monotonic "now")))
(core func $timer (canon lower (func $monotonic "subscribe-duration")))
(core func $now (canon lower (func $wall "now") (memory $shared)))
(core func $number (canon lower (func $random "get-random-u64")))
(core func $bytes (canon lower (func $random "get-random-bytes") (memory $shared) (realloc $lists)))
(core func $seed (canon lower (func $seed "insecure-seed") (memory $shared)))
(core func $headers (canon lower (func $http "[constructor]fields")))
(core instance $wasi
  (export "memory" (memory $shared))
  (export "block" (func $block)) (export "read" (func $read)) (export "write" (func $write))
  (export "stdin" (func $stdin)) (export "stderr" (func $stderr)) (export "close" (func $close))
  (export "exit" (func $exit)) (export "ticks" (func $ticks)) (export "timer" (func $timer))
  (export "now" (func $now)) (export "number" (func $number)) (export "bytes" (func $bytes))
  (export "seed" (func $seed)) (export "headers" (func $headers)))
