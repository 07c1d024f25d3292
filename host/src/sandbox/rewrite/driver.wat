;; Runs a batch of records through the guest, and rewinds the guest after each.
;; Names in braces are filled in by added.rs. The guest can reach none of this module.
(module
  (import "marks" "memory" (memory $marks 0))
  (import "marks" "mark_range" (func $mark_range (param i32 i32)))
  (import "marks" "check_log" (func $check_log))
  (import "guest" "memory" (memory $guest 0))
  (import "guest" "realloc" (func $guest_realloc (param i32 i32 i32 i32) (result i32)))
  (import "guest" "migrate" (func $migrate (param i32 i32 i32 i32 i32) (result i32)))
  {IMPORT_GLOBALS}

  (memory $snapshot 0 {MAX_PAGES})
  (memory $batch (export "memory") 1 {MAX_PAGES})
  (global $snapshot_pages (mut i32) (i32.const 0))
  (global $output_limit (mut i32) (i32.const 0))
  (global $served (mut i32) (i32.const 0))
  ;; The log may grow this far before it is cleaned. Zero until a record has followed a cleaning.
  (global $sticky_end (mut i32) (i32.const 0))
  (global $calls (mut i32) (i32.const 0))
  {DECLARE_GLOBALS}

  ;; Makes the batch memory hold $bytes.
  (func $reserve (param $bytes i32)
    (local $pages i32)
    (local.set $pages (i32.add (i32.shr_u (local.get $bytes) (i32.const 16)) (i32.const 1)))
    (if (i32.gt_u (local.get $pages) (memory.size $batch))
      (then
        (if (i32.eq
              (memory.grow $batch (i32.sub (local.get $pages) (memory.size $batch)))
              (i32.const -1))
          (then (unreachable))))))

  ;; The host's calls always go to the same place, after the replies.
  (func (export "realloc") (param i32 i32 i32) (param $length i32) (result i32)
    (i64.store $batch (i32.const {FINISHED}) (i64.const 0))
    (call $reserve (i32.add (global.get $calls) (local.get $length)))
    (global.get $calls))

  ;; Copies the guest's memory, except blocks of zeros: the snapshot has those for free.
  (func $take_snapshot
    (local $at i32) (local $end i32)
    (local.set $end (i32.shl (global.get $snapshot_pages) (i32.const 16)))
    (loop $scan
      (if (i32.lt_u (local.get $at) (local.get $end))
        (then
          (if (v128.any_true (v128.load $guest (local.get $at)))
            (then
              (local.set $at (i32.and (local.get $at) (i32.const -4096)))
              (memory.copy $snapshot $guest (local.get $at) (local.get $at) (i32.const 4096))
              (local.set $at (i32.add (local.get $at) (i32.const 4096))))
            (else (local.set $at (i32.add (local.get $at) (i32.const 16)))))
          (br $scan)))))

  (func $clean_cards
    (local $entry i32)
    (local.set $entry (i32.const {LOG}))
    (loop $entries
      (if (i32.lt_u (local.get $entry) (i32.load $marks (i32.const {LOG_END})))
        (then
          (i32.store8 $marks offset={DIRTY} (i32.load $marks (local.get $entry)) (i32.const 0))
          (local.set $entry (i32.add (local.get $entry) (i32.const 4)))
          (br $entries))))
    (global.set $sticky_end (i32.const 0))
    (i32.store $marks (i32.const {LOG_END}) (i32.const {LOG}))
    (i32.store $marks (i32.const {LOG_CHECKED}) (i32.const {LOG})))

  ;; Cleans the cards, unless they are those of one modest record, which then set the allowance.
  (func $review_cards (param $must_clean i32) (param $log_end i32)
    (if (i32.or
          (i32.or (local.get $must_clean) (global.get $sticky_end))
          (i32.gt_u (local.get $log_end) (i32.const {LOG_STICKY})))
      (then
        (call $clean_cards)
        (i32.store $marks (i32.const {VISIBLE_PAGES}) (global.get $snapshot_pages)))
      (else
        (global.set $sticky_end
          (i32.add
            (i32.add (local.get $log_end) (i32.const {LOG_SPARE}))
            (i32.shr_u (i32.sub (local.get $log_end) (i32.const {LOG})) (i32.const 1)))))))

  ;; Fixes the state that every record starts from, and returns the host's window on the replies.
  ;; An instance that will serve only one record needs no snapshot.
  (func (export "begin")
    (param $limit_pages i32) (param $output_limit i32) (param $snapshot i32) (result i32)
    (global.set $snapshot_pages (memory.size $guest))
    (if (i32.gt_u (local.get $limit_pages) (i32.const {GUEST_MAX_PAGES}))
      (then (local.set $limit_pages (i32.const {GUEST_MAX_PAGES}))))
    (if (i32.or
          (i32.eq
            (memory.grow $guest (i32.sub (local.get $limit_pages) (memory.size $guest)))
            (i32.const -1))
          (i32.eq (memory.grow $snapshot (local.get $limit_pages)) (i32.const -1)))
      (then (unreachable)))
    (if (local.get $snapshot) (then (call $take_snapshot)))
    {SAVE_GLOBALS}

    (call $clean_cards)
    (i32.store $marks (i32.const {TAINTED}) (i32.const 0))

    (global.set $output_limit (local.get $output_limit))
    (global.set $calls (i32.add (local.get $output_limit) (i32.const {LAST_REPLY_PAYLOAD})))
    (call $reserve (global.get $calls))
    (i32.store $batch offset=4 (i32.const {WINDOW}) (global.get $calls))
    (i32.const {WINDOW}))

  ;; Whether these bytes lie beyond the memory that the guest sees.
  (func $beyond (param $start i32) (param $length i64) (result i32)
    (i64.gt_u
      (i64.add (i64.extend_i32_u (local.get $start)) (local.get $length))
      (i64.shl (i64.load32_u $marks (i32.const {VISIBLE_PAGES})) (i64.const 16))))

  ;; Appends a list<string> to a reply whose payload is in place. Returns the length of what it
  ;; appended, or -1 if the list is malformed or does not fit.
  (func $lift_losses (param $losses i32) (param $count i32) (param $start i32) (param $room i32)
    (result i32)
    (local $from i32) (local $length i32) (local $end i32)
    (local.set $end (local.get $start))
    (if (i32.or
          (i32.and (local.get $losses) (i32.const 3))
          (call $beyond
            (local.get $losses)
            (i64.shl (i64.extend_i32_u (local.get $count)) (i64.const 3))))
      (then (return (i32.const -1))))
    (loop $each_loss
      (if (local.get $count)
        (then
          (local.set $from (i32.load $guest (local.get $losses)))
          (local.set $length (i32.load $guest offset=4 (local.get $losses)))
          (if (call $beyond (local.get $from) (i64.extend_i32_u (local.get $length)))
            (then (return (i32.const -1))))
          (if (i64.gt_u
                (i64.add (i64.extend_i32_u (local.get $length)) (i64.const {LOSS_OVERHEAD}))
                (i64.extend_i32_u (local.get $room)))
            (then (return (i32.const -1))))
          (local.set $room
            (i32.sub (local.get $room) (i32.add (local.get $length) (i32.const {LOSS_OVERHEAD}))))
          (i32.store $batch (local.get $end) (local.get $length))
          (local.set $end (i32.add (local.get $end) (i32.const 4)))
          (memory.copy $batch $guest (local.get $end) (local.get $from) (local.get $length))
          (local.set $end (i32.add (local.get $end) (local.get $length)))
          (local.set $losses (i32.add (local.get $losses) (i32.const 8)))
          (local.set $count (i32.sub (local.get $count) (i32.const 1)))
          (br $each_loss))))
    (i32.sub (local.get $end) (local.get $start)))

  ;; Each call is the lengths of a record and its context (a u32 each), then those bytes.
  ;; Returns whether the instance is fit for another record.
  ;;
  ;; This is one function because each call would cost as much as a small step does.
  (func (export "run") (param $step i32) (param $call i32) (param $calls_length i32) (result i32)
    (local $calls_end i32) (local $reply i32) (local $finished i32)
    (local $record i32) (local $record_length i32) (local $visible i64)
    (local $result i32) (local $kind i32) (local $losses i32) (local $count i32)
    (local $entry i32) (local $log_end i32)
    ;; The arguments and scratch of lower.wat and copy.wat.
    (local $to i32) (local $from i32) (local $length i32) (local $at i32) (local $last i32)
    (local.set $calls_end (i32.add (local.get $call) (local.get $calls_length)))
    (local.set $reply (i32.const {REPLIES}))
    (loop $records
      ;; 1. Pass the arguments, and call.
      (local.set $from (i32.add (local.get $call) (i32.const 8)))
      (local.set $record_length (local.tee $length (i32.load $batch (local.get $call))))
      {LOWER}
      (local.set $record (local.get $to))
      (local.set $from (i32.add (local.get $from) (local.get $length)))
      (local.set $length (i32.load $batch offset=4 (local.get $call)))
      {LOWER}
      (local.set $call (i32.add (local.get $from) (local.get $length)))
      (local.set $result
        (block $called (result i32)
          {CHECK_REALLOC}
          (call $migrate
            (local.get $step)
            (local.get $record) (local.get $record_length)
            (local.get $to) (local.get $length))))

      ;; 2. Copy the result<migrated, string> to a reply, with the canonical ABI's checks. It is
      ;; 24 bytes: a discriminant, then either the error (at 4) or the outcome's discriminant (4),
      ;; the new record (8) and the losses (16).
      (local.set $visible (i64.shl (i64.load32_u $marks (i32.const {VISIBLE_PAGES})) (i64.const 16)))
      (local.set $to (i32.add (local.get $reply) (i32.const {REPLY_HEADER})))
      (block $lifted
        (block $irregular
          (br_if $irregular (i32.and (local.get $result) (i32.const 3)))
          (br_if $irregular
            (i64.gt_u
              (i64.add (i64.extend_i32_u (local.get $result)) (i64.const 24))
              (local.get $visible)))
          (local.set $from (local.tee $length (local.tee $losses (local.tee $count (i32.const 0)))))
          (if (local.tee $kind (i32.load8_u $guest (local.get $result)))
            (then
              (br_if $irregular (i32.gt_u (local.get $kind) (i32.const 1)))
              (local.set $kind (i32.const {ERROR}))
              (local.set $from (i32.load $guest offset=4 (local.get $result)))
              (local.set $length (i32.load $guest offset=8 (local.get $result))))
            (else
              (local.set $kind (i32.load8_u $guest offset=4 (local.get $result)))
              (br_if $irregular (i32.gt_u (local.get $kind) (i32.const {DROPPED})))
              (if (i32.eq (local.get $kind) (i32.const {REPLACED}))
                (then
                  (local.set $from (i32.load $guest offset=8 (local.get $result)))
                  (local.set $length (i32.load $guest offset=12 (local.get $result)))))
              (local.set $losses (i32.load $guest offset=16 (local.get $result)))
              (local.set $count (i32.load $guest offset=20 (local.get $result)))))
          (br_if $irregular
            (i64.gt_u
              (i64.add (i64.extend_i32_u (local.get $from)) (i64.extend_i32_u (local.get $length)))
              (local.get $visible)))
          (br_if $irregular (i32.gt_u (local.get $length) (global.get $output_limit)))
          {COPY_OUT}
          (br_if $lifted
            (i32.eqz
              (i32.or
                (i32.or (local.get $count) (i32.and (local.get $losses) (i32.const 3)))
                (i64.gt_u (i64.extend_i32_u (local.get $losses)) (local.get $visible)))))
          (local.set $count
            (call $lift_losses
              (local.get $losses)
              (local.get $count)
              (i32.add (local.get $to) (local.get $length))
              (i32.sub (global.get $output_limit) (local.get $length))))
          (br_if $lifted (i32.ge_s (local.get $count) (i32.const 0))))
        (local.set $kind (i32.const {IRREGULAR}))
        (local.set $length (local.tee $count (i32.const 0))))
      (i32.store $batch (local.get $reply) (local.get $kind))
      (i32.store $batch offset=4 (local.get $reply) (local.get $length))
      (i32.store $batch offset=8 (local.get $reply) (local.get $count))
      (local.set $reply (i32.add (i32.add (local.get $to) (local.get $length)) (local.get $count)))
      (local.set $finished (i32.add (local.get $finished) (i32.const 1)))

      ;; 3. Fail the record if it wrote beyond its memory, and give up an instance that is spent.
      (local.set $log_end (i32.load $marks (i32.const {LOG_END})))
      (if (i32.ne (local.get $log_end) (i32.load $marks (i32.const {LOG_CHECKED})))
        (then (call $check_log)))
      (if (i32.or
            (i32.load $marks (i32.const {TAINTED}))
            (i32.gt_u
              (local.get $log_end)
              (i32.add
                (i32.const {LOG_LIMIT})
                (i32.div_u (local.get $record_length) (i32.const {RECORD_BYTES_PER_LOG_BYTE})))))
        (then
          (i32.store $batch (i32.const {FINISHED}) (local.get $finished))
          (i32.store $batch (i32.const {CONSUMED}) (i32.sub (local.get $call) (global.get $calls)))
          (return (i32.const 0))))

      ;; 4. Rewind.
      (if (i32.ne (local.get $log_end) (local.tee $entry (i32.const {LOG})))
        (then
          (loop $cards
            (local.set $at (i32.shl (i32.load $marks (local.get $entry)) (i32.const {CARD_SHIFT})))
            (local.set $at
              (select (i32.sub (local.get $at) (i32.const {CARD_OVERHANG})) (i32.const 0) (local.get $at)))
            {RESTORE_CARD}
            (br_if $cards
              (i32.lt_u
                (local.tee $entry (i32.add (local.get $entry) (i32.const 4)))
                (local.get $log_end))))))
      {RESTORE_GLOBALS}
      (global.set $served (i32.add (global.get $served) (i32.const 1)))
      ;; A card beyond the snapshot's size must be clean, so that writing it again is noticed.
      (local.set $at
        (i32.or
          (i32.ne (i32.load $marks (i32.const {VISIBLE_PAGES})) (global.get $snapshot_pages))
          (i32.eqz (i32.and (global.get $served) (i32.const {STICKY_MASK})))))
      (if (i32.or (local.get $at) (i32.gt_u (local.get $log_end) (global.get $sticky_end)))
        (then (call $review_cards (local.get $at) (local.get $log_end))))

      ;; Only now, so that a time-out while rewinding does not go to the next record.
      (i32.store $batch (i32.const {FINISHED}) (local.get $finished))
      (i32.store $batch (i32.const {CONSUMED}) (i32.sub (local.get $call) (global.get $calls)))
      (br_if $records
        (i32.and
          (i32.lt_u (local.get $call) (local.get $calls_end))
          (i32.le_u (local.get $reply) (i32.const {LAST_REPLY})))))
    (i32.const 1)))
