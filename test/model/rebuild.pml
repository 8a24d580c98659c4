/*
 * The rebuild protocol (runtime/actor-system/, actors/document/) for one key.
 *
 * The source has three fields: two sections and liveness, each modelled by its version. A value is
 * its version's parity, so two changes restore the old value. Version 0 means "not stored".
 * Output 0 contains both sections. With OUTPUTS=2, output 1 contains only the second section.
 * Any writer may consume any signal: the owner, a host that has been replaced, or a worker.
 *
 * Properties
 *   complete      in a quiescent state, every document equals the source
 *   monotonic     a stored value is never replaced by an older one
 *   consistent    with DERIVED, both sections of output 0 come from one state of the source
 *   highwayFresh  with HIGHWAY, a completed request reflects every commit that preceded it
 *
 * Optional features
 *   FIRST_LOAD  the documents may be absent, and a sweep requests a full rebuild
 *   HIGHWAY     the last writer consumes no signals, and serves one Highway request
 *   OWED        a build may fail, and after a conflict a writer may mark the documents owed
 *   EXPIRE      a tombstone expires, once the attempts that began before its write have ended
 *   DERIVED     output 0 is one value, derived from both sections
 *
 * Every other macro enables a mutant. variants.ts describes each one and the property that it violates.
 */

#ifndef CHANGES
#define CHANGES 2
#endif
#ifndef WRITERS
#define WRITERS 2
#endif
#ifndef FAULTS
#define FAULTS 1  /* crashes, timeouts, failed builds and owed marks, in total */
#endif
#ifndef OUTPUTS
#define OUTPUTS 1
#endif

#define LIVE 2  /* 0 and 1 are the sections */
#define ALL 7
#define LATE (WRITERS * OUTPUTS)  /* the slot of a write that has timed out */

/* Revisions are unique, so the model tracks only whether one equals the stored revision. */
#define ABSENT 0
#define CURRENT 1
#define STALE 2
#define UNKNOWN 3

#define hasBit(set, n) (((set) >> (n)) & 1)
#define isLive(target) (target.version[LIVE] % 2 == 1)
#define isSameValue(a, b) ((a) != 0 && (a) % 2 == (b) % 2)
#define outputFields(o) ((o) == 0 -> ALL : 6)
#define slotIndex(o) (writerId * OUTPUTS + (o))
#define ownSlot(o) slot[slotIndex(o)]
#define LAST (OUTPUTS - 1)

typedef Doc { byte revision; bool owed; byte version[3] }

Doc source;  /* the state that a new snapshot sees */
Doc doc[OUTPUTS];
Doc slot[LATE + 1];  /* a writer's cached stamp, and later its pending write */
byte writeMask[LATE + 1];  /* the fields of that write; 0 only marks the document owed */
byte lateOutput;
byte signal[3];  /* the dirty fields of each unacknowledged signal */
byte committing;  /* the fields that are committed but not yet visible */
byte maxStoredVersion[OUTPUTS * 3];  /* by output and field */
byte sourceVersionPairs[CHANGES + 2];  /* bit j of element i: the sections had versions i and j together */
byte activeSlots, olderSlots;  /* slots with an attempt in progress; those begun before the last write */
byte changeCount, faultCount, busyWriterCount;
bool isSweepDue, hasLateWrite, hasLateMark;

byte i, o;  /* loop variables, zero between steps to reduce the state space */
bool complete = true, monotonic = true, consistent = true, highwayFresh = true;

inline copyDoc(to, from) {
  to.revision = from.revision; to.owed = from.owed;
  to.version[0] = from.version[0]; to.version[1] = from.version[1]; to.version[2] = from.version[2]
}

inline resetDoc(target, newRevision) {
  target.revision = newRevision; target.owed = false;
  target.version[0] = 0; target.version[1] = 0; target.version[2] = 0
}

inline endAttempt(s) {
  writeMask[s] = 0; activeSlots = activeSlots & ~(1 << s); olderSlots = olderSlots & activeSlots
}

inline invalidateRevision(output) {
  for (i : 0 .. LATE) {
    if
    :: slot[i].revision == CURRENT && (i == LATE -> lateOutput : i % OUTPUTS) == output ->
       slot[i].revision = STALE
    :: else
    fi
  }
  i = 0
}

/* DocumentCollection.writeDocuments */
inline compareAndSet(s, output, isApplied) {
#if UNCONDITIONAL_WRITE
  isApplied = true;
#else
  isApplied = (slot[s].revision == doc[output].revision);
#endif
  if
  :: !isApplied -> printf("slot %d: conflict\n", s)
  :: else ->
    invalidateRevision(output);
    doc[output].revision = CURRENT; doc[output].owed = !writeMask[s];
    for (i : 0 .. LIVE) {
      if
      :: hasBit(writeMask[s], i) && (i == LIVE || isLive(slot[s])) ->
#if !ONLY_COMPLETE
        monotonic = (slot[s].version[i] >= maxStoredVersion[output * 3 + i]); assert(monotonic);
        maxStoredVersion[output * 3 + i] = slot[s].version[i];
#endif
        doc[output].version[i] = slot[s].version[i]
      :: else
      fi
    }
    i = 0;
    if
    :: !isLive(doc[output]) -> doc[output].version[0] = 0; doc[output].version[1] = 0
    :: else
    fi;
    printf("slot %d: stores %d,%d liveness %d\n",
      s, doc[output].version[0], doc[output].version[1], doc[output].version[LIVE]);
#if DERIVED
    consistent = (!isLive(doc[0]) || hasBit(sourceVersionPairs[doc[0].version[0]], doc[0].version[1]));
    assert(consistent);
#endif
#if HARD_DELETE
    if
    :: !isLive(doc[output]) -> resetDoc(doc[output], ABSENT)
    :: else
    fi;
#endif
    olderSlots = activeSlots;
    copyDoc(slot[s], doc[output])
  fi
}

/* DocumentCollection.markOwed: it is unconditional, and creates no document. */
inline markOwed() {
  for (o : 0 .. LAST) {
    if
    :: doc[o].revision != ABSENT ->
#if !MARK_KEEPS_REVISION
      invalidateRevision(o);
#endif
      doc[o].owed = true
    :: else
    fi
  }
  o = 0;
  printf("the documents are marked owed\n")
}

inline makeCommitVisible() {
  for (i : 0 .. LIVE) { source.version[i] = source.version[i] + hasBit(committing, i) }
  i = 0;
#if DERIVED
  sourceVersionPairs[source.version[0]] = sourceVersionPairs[source.version[0]] | (1 << source.version[1]);
#endif
  printf("source: now %d,%d liveness %d\n", source.version[0], source.version[1], source.version[LIVE])
}

proctype Source() {
end:
  do
  :: atomic {
      changeCount < CHANGES ->
      if
      :: committing = 1
      :: committing = 2
      :: committing = 3
      :: committing = 1 << LIVE
      fi;
      signal[changeCount] = committing;
#if NO_BARRIER
      printf("signal %d is published before its commit is visible\n", changeCount)
    }
    atomic {
#endif
      makeCommitVisible(); committing = 0; changeCount++
    }
  od
}

#define isAnyOwed (doc[0].owed || doc[LAST].owed)
#define hasOwedStamp (ownSlot(0).owed || ownSlot(LAST).owed)
#define isAffected(output) (dirty & outputFields(output) || hasOwedStamp)
#define needsStamp(output) (ownSlot(output).revision == UNKNOWN && isAffected(output))
#define isFieldFresh(output, field) \
  (!hasBit(outputFields(output), field) || doc[output].version[field] >= requestedVersion[field])
#define isOutputFresh(output) \
  (isFieldFresh(output, LIVE) && (!isLive(doc[output]) || isFieldFresh(output, 0) && isFieldFresh(output, 1)))

inline resetStamps() {
  for (o : 0 .. LAST) { resetDoc(ownSlot(o), UNKNOWN); endAttempt(slotIndex(o)) }
  o = 0; unsentOutputs = 0; hasConflict = false; hasChanged = false
}

inline readField(field) {
  for (o : 0 .. LAST) {
    if
    :: hasBit(writeMask[slotIndex(o)], field) ->
#if SKIP_UNCHANGED
      hasChanged = hasChanged || !isSameValue(ownSlot(o).version[field], source.version[field]);
#endif
      ownSlot(o).version[field] = source.version[field]
    :: else
    fi
  }
  o = 0
}

inline acknowledge() {
  for (i : 0 .. CHANGES - 1) {
#if FOLD
    heldSignals = heldSignals | ((signal[i] & ~dirty) == 0 -> 1 << i : 0);
#endif
    signal[i] = (hasBit(heldSignals, i) -> 0 : signal[i])
  }
  i = 0; isSweepDue = isSweepDue && !isSweep;
  printf("writer %d: acknowledges\n", writerId)
}

proctype Writer(byte writerId; bool isHighway) {
  byte heldSignals, dirty, unsentOutputs, output;
  byte requestedVersion[3];
  bool isSweep, hasConflict, hasChanged;
  bool ok;  /* temporary result, false between steps */

end_idle:
  atomic {
    if
    :: isHighway -> dirty = ALL; requestedVersion[0] = source.version[0];
       requestedVersion[1] = source.version[1]; requestedVersion[LIVE] = source.version[LIVE]
    :: !isHighway && isSweepDue -> isSweep = true; dirty = ALL
    :: !isHighway && isAnyOwed -> dirty = ALL  /* a retry */
    :: !isHighway && (signal[0] || signal[1] || signal[2]) ->
      do  /* any non-empty subset of the signals */
      :: signal[0] && heldSignals < 1 -> heldSignals = 1; dirty = signal[0]
      :: signal[1] && heldSignals < 2 -> heldSignals = heldSignals | 2; dirty = dirty | signal[1]
      :: signal[2] && heldSignals < 4 -> heldSignals = heldSignals | 4; dirty = dirty | signal[2]
      :: heldSignals -> break
      od
    fi;
    busyWriterCount++;
    printf("writer %d: consumes signals %d\n", writerId, heldSignals);
#if ACKNOWLEDGE_FIRST
    acknowledge();
#endif
    if
    :: ownSlot(0).revision != UNKNOWN || ownSlot(LAST).revision != UNKNOWN -> resetStamps()  /* LRU eviction */
    :: true
    fi
  }

read_stamps:  /* step 1, one output at a time */
  atomic {
    if
    :: needsStamp(0) -> copyDoc(ownSlot(0), doc[0])
    :: OUTPUTS > 1 && needsStamp(LAST) -> copyDoc(ownSlot(LAST), doc[LAST])
    :: else
    fi;
#if EXPIRE
    activeSlots = activeSlots | (((1 << OUTPUTS) - 1) << slotIndex(0));
#endif
    printf("writer %d: reads a stamp\n", writerId)
    if
    :: needsStamp(0) || needsStamp(LAST) -> goto read_stamps
    :: else
    fi
  }

  atomic {  /* planRebuild, and step 2 */
    for (o : 0 .. LAST) {
      if
      :: isAffected(o) ->
        unsentOutputs = unsentOutputs | (1 << o);
#if PATCH_ANYTHING
        ok = hasBit(dirty, LIVE);
#elif REVISION_LAST || DERIVED && !DIRTY_ONLY
        ok = true;
#else
        ok = hasBit(dirty, LIVE) || !isLive(ownSlot(o)) || ownSlot(o).owed;
#endif
        writeMask[slotIndex(o)] = outputFields(o) & (ok -> ALL : dirty | (1 << LIVE))
      :: else
      fi
    }
    o = 0; ok = false;
    printf("writer %d: reads the source\n", writerId);
    readField(LIVE); readField(0);
#if NO_SNAPSHOT
  }
  d_step {
#endif
    readField(1)
  }

#if REVISION_LAST
  d_step { ownSlot(0).revision = doc[0].revision;
           printf("writer %d: reads the revision after the source\n", writerId) }
#endif

write:  /* step 3, one output at a time */
  atomic {
    if
    :: hasBit(unsentOutputs, 0) -> output = 0
    :: hasBit(unsentOutputs, 1) -> output = 1
    fi;
    unsentOutputs = unsentOutputs & ~(1 << output);
#if OWED
    if
    :: faultCount < FAULTS -> faultCount++; writeMask[slotIndex(output)] = 0;
       printf("writer %d: the build fails\n", writerId)
    :: true
    fi;
#endif
#if SKIP_UNCHANGED
    ok = !hasChanged;
#elif NO_TOMBSTONE
    ok = ownSlot(output).revision == ABSENT && !isLive(ownSlot(output));
#endif
    if
    :: ok -> printf("writer %d: skips the write\n", writerId)
    :: !ok -> d_step { compareAndSet(slotIndex(output), output, ok) }
    :: !ok && faultCount < FAULTS && !hasLateWrite ->
      faultCount++; hasLateWrite = true; lateOutput = output;
      copyDoc(slot[LATE], ownSlot(output)); writeMask[LATE] = writeMask[slotIndex(output)];
      activeSlots = activeSlots | (hasBit(activeSlots, slotIndex(output)) << LATE);
      olderSlots = olderSlots | (hasBit(olderSlots, slotIndex(output)) << LATE);
      printf("writer %d: the write times out, and is now slot %d\n", writerId, LATE)
    fi;
    hasConflict = hasConflict || !ok; ok = false; output = 0;
    if
    :: faultCount < FAULTS || hasConflict && hasLateWrite ->  /* also models any earlier crash */
      faultCount = faultCount + (faultCount < FAULTS); printf("writer %d: crashes\n", writerId);
      resetStamps(); goto finish
    :: unsentOutputs -> goto write
    :: !unsentOutputs && hasConflict -> resetStamps(); goto read_stamps  /* step 4 */
#if OWED
    :: !unsentOutputs && hasConflict && faultCount < FAULTS && !hasLateWrite -> faultCount++; resetStamps();
       goto yield
#endif
    :: !unsentOutputs && !hasConflict -> goto respond
    fi
  }

#if OWED
yield:  /* ActorSystem, after too many conflicts */
  atomic {
    if
    :: d_step { markOwed() }
    :: hasLateMark = true; printf("writer %d: the mark times out\n", writerId); goto read_stamps
    fi;
    if
    :: !isHighway -> goto respond
    :: else
    fi
  }
  atomic { !isAnyOwed -> goto respond }  /* the Highway waits until the owed marker is cleared */
#endif

respond:  /* step 5 */
  atomic {
    highwayFresh = (!isHighway || hasOwedStamp || isOutputFresh(0) && isOutputFresh(LAST));
    assert(highwayFresh);
    d_step { acknowledge() }
finish:
    busyWriterCount--;
    d_step {
      for (o : 0 .. LAST) {
        endAttempt(slotIndex(o));
#if !SKIP_UNCHANGED
        /* Only the stamp is retained. */
        ownSlot(o).version[0] = 0; ownSlot(o).version[1] = 0; ownSlot(o).version[LIVE] = isLive(ownSlot(o))
#endif
      }
      o = 0; heldSignals = 0; dirty = 0; isSweep = false; hasChanged = false;
      requestedVersion[0] = 0; requestedVersion[1] = 0; requestedVersion[LIVE] = 0
    }
    if
    :: !isHighway -> goto end_idle
    :: else -> resetStamps()
    fi
  }
}

#define isFieldSynced(output, field) \
  (!hasBit(outputFields(output), field) || isSameValue(doc[output].version[field], source.version[field]))
#define isOutputSynced(output) \
  (isLive(source) == isLive(doc[output]) && \
   (!isLive(source) || isFieldSynced(output, 0) && isFieldSynced(output, 1)))
#define isQuiescent \
  (!busyWriterCount && !hasLateWrite && !hasLateMark && !committing && !isSweepDue && !isAnyOwed && \
  !signal[0] && !signal[1] && !signal[2])

inline endLateWrite() {
  resetDoc(slot[LATE], UNKNOWN); endAttempt(LATE); hasLateWrite = false;
  lateOutput = 0
}

proctype Store() {
  bool ok;
end:
  do
  :: d_step { hasLateWrite -> compareAndSet(LATE, lateOutput, ok); ok = false; endLateWrite() }
  :: d_step { hasLateWrite -> endLateWrite() }
  :: d_step { hasLateMark -> hasLateMark = false; markOwed() }
  :: d_step { hasLateMark -> hasLateMark = false }
#if EXPIRE || EXPIRE_EARLY
  :: d_step {
      doc[0].revision != ABSENT && !isLive(doc[0]) && !doc[0].owed && !olderSlots ->
      invalidateRevision(0); resetDoc(doc[0], ABSENT); printf("the tombstone expires\n")
    }
#endif
  :: d_step { isQuiescent && !(isOutputSynced(0) && isOutputSynced(LAST)) -> complete = false;
              assert(complete) }
  od
}

init {
  bool isStored;
  atomic {
    source.version[0] = 1; source.version[1] = 1;
#if DERIVED
    sourceVersionPairs[1] = 1 << 1;
#endif
    if
    :: source.version[LIVE] = 1; isStored = true; printf("start: live\n")
    :: source.version[LIVE] = 2; printf("start: no document\n")
#if !HARD_DELETE
    :: source.version[LIVE] = 2; isStored = true; printf("start: a tombstone\n")
#endif
#if FIRST_LOAD
    :: source.version[LIVE] = 1; isSweepDue = true; printf("start: live, and not yet loaded\n")
    :: source.version[LIVE] = 2; isSweepDue = true; printf("start: not live, and not yet loaded\n")
#endif
    fi;
    for (o : 0 .. LAST) {
      if
      :: isStored ->
        doc[o].revision = CURRENT; doc[o].version[LIVE] = source.version[LIVE];
        doc[o].version[0] = isLive(source) && o == 0; doc[o].version[1] = isLive(source)
      :: else
      fi
    }
    for (i : 0 .. LATE) { slot[i].revision = UNKNOWN }
    run Source(); run Store();
    for (i : 0 .. WRITERS - 1) {
#if HIGHWAY
      run Writer(i, i == WRITERS - 1)
#else
      run Writer(i, false)
#endif
    }
    i = 0; o = 0; isStored = false
  }
}
