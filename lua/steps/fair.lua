-- The start of each fair step.
-- Keys: lock, queue, deadlines. Arguments: owner, allowance in ms, then the step's own.
-- An owner is in both the queue and the sorted set of deadlines, or in neither.
local key, queue, deadlines = KEYS[k], KEYS[k + 1], KEYS[k + 2]
local field, allowance = ARGV[a], tonumber(ARGV[a + 1])
local time = call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Drops overdue heads, except `spared`, and returns the head that is left.
local function live_head(spared)
  while true do
    local head = call('lindex', queue, '0')
    if not head or head == spared or (tonumber(call('zscore', deadlines, head)) or 0) > now then
      return head
    end
    call('lpop', queue)
    call('zrem', deadlines, head)
  end
end

-- Takes an owner out of the queue. Later deadlines included its allowance, so they come down by as much,
-- but never to less than one allowance from now.
local function leave(owner)
  local own = tonumber(call('zscore', deadlines, owner))
  if not own then
    return
  end
  call('lrem', queue, '1', owner)
  call('zrem', deadlines, owner)
  local least = now + allowance
  local later = call('zrangebyscore', deadlines, math.max(own, least) + 1, '+inf', 'withscores', 'limit', '0', '500')
  for i = 1, #later, 2 do
    later[i], later[i + 1] = math.max(later[i + 1] - allowance, least), later[i]
  end
  if #later > 0 then
    call('zadd', deadlines, unpack(later))
  end
end
