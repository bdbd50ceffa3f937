"""Reads a trace with Perfetto's own schema, checks its structure, and prints what it holds as JSON."""

import collections
import json
import sys

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

trace = Trace()
with open(sys.argv[1], "rb") as file:
    trace.ParseFromString(file.read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "some fields are not in the schema"

tracks, stacks = {}, collections.defaultdict(list)
found = {"processes": {}, "counters": collections.Counter(), "slices": {}, "instants": [], "annotations": {}}
found.update(threads={}, samples=collections.Counter())
interned = {}
for packet in trace.packet:
    assert packet.trusted_packet_sequence_id
    if packet.HasField("track_descriptor"):
        track = packet.track_descriptor
        assert track.uuid not in tracks and (not track.parent_uuid or track.parent_uuid in tracks)
        tracks[track.uuid] = track
        if track.HasField("process"):
            found["processes"][track.process.process_name] = track.process.pid
        if track.HasField("thread"):
            found["threads"][track.thread.tid] = track.thread.thread_name
        continue
    if packet.HasField("interned_data"):
        assert packet.sequence_flags == packet.SEQ_INCREMENTAL_STATE_CLEARED
        tables = {field.name: {item.iid: item for item in items} for field, items in packet.interned_data.ListFields()}
        interned[packet.trusted_packet_sequence_id] = tables
        continue
    if packet.HasField("perf_sample"):
        assert packet.HasField("timestamp")
        tables, names = interned[packet.trusted_packet_sequence_id], [found["threads"][packet.perf_sample.tid]]
        for iid in tables["callstacks"][packet.perf_sample.callstack_iid].frame_ids:
            frame = tables["frames"][iid]
            assert tables["mappings"][frame.mapping_id].path_string_ids[0] in tables["mapping_paths"]
            names.append(tables["function_names"][frame.function_name_id].str.decode())
        found["samples"][";".join(names)] += 1
        continue
    event = packet.track_event
    track, stack = tracks[event.track_uuid], stacks[event.track_uuid]
    assert track.HasField("counter") == (event.type == TrackEvent.TYPE_COUNTER)
    if event.type == TrackEvent.TYPE_COUNTER:
        found["counters"][track.name] += getattr(event, event.WhichOneof("counter_value_field"))
    elif event.type == TrackEvent.TYPE_INSTANT:
        found["instants"].append(event.name)
    elif event.type == TrackEvent.TYPE_SLICE_BEGIN:
        assert not stack or packet.timestamp >= stack[-1][1]
        stack.append((event.name, packet.timestamp))
        found["annotations"][event.name] = {note.name: getattr(note, note.WhichOneof("value")) for note in event.debug_annotations}
    else:
        totals = found["slices"].setdefault("/".join(name for name, _ in stack), [0, 0])
        totals[0] += 1
        totals[1] += packet.timestamp - stack.pop()[1]
assert not any(stacks.values()), "a slice never ends"
print(json.dumps(found))
