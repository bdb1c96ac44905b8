-- Takes a fair lock if it is free and nobody is ahead, or else joins the queue or keeps its place there.
-- Further arguments: lease, "1" to queue.
-- Replies: success; BUSY and the TTL (-2 if the lock is free); NOT_A_LOCK.
local head, ttl = live_head(field), -2
if call('exists', key) == 1 then
  local code, value = examine(key)
  if code ~= BUSY then
    return code, value
  end
  ttl = value
elseif not head or head == field then
  create(key, ARGV[a + 2], field)
  if head then
    leave(field)
  end
  return
end
if ARGV[a + 3] == '1' then
  local ahead = call('lpos', queue, field) or call('rpush', queue, field) - 1
  -- Each Java waiter ahead takes its allowance off this deadline when it leaves.
  local base = now + math.max(ttl, 0) + ahead * allowance
  if ahead > 0 then
    base = math.max(base, tonumber(call('zscore', deadlines, call('lindex', queue, ahead - 1))) or 0)
  end
  call('zadd', deadlines, base + allowance, field)
end
return BUSY, ttl
