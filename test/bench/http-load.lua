-- A wrk script. Requests the paths listed in a file, round-robin, and prints the results as JSON.
local requests, last_index = {}, 0

function init(args)
  for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format(nil, path) end
end

function request()
  last_index = last_index % #requests + 1
  return requests[last_index]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"count":%d,"failed":%d,"seconds":%f,"p50Ms":%f,"p99Ms":%f}',
    summary.requests, errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
