-- Deletes a lock, whoever holds it, and wakes the waiters of every kind. Refuses other data.
-- Keys: lock, then a fair lock's queue.
-- Arguments: "hash", "read", "write" or "string", then the holders that the caller saw, one a line. If they
-- are given, a lock with any other holder stays.
-- Replies: success; MISSING if nothing was deleted; NOT_A_LOCK.
local key, form, seen = KEYS[k], ARGV[a], args > 1 and ARGV[a + 1]
local found = call('type', key).ok
if found == 'none' then
  return MISSING, 0
end
if form == 'string' then
  if found ~= 'string' then
    return NOT_A_LOCK, found
  elseif seen and call('get', key) ~= seen then
    return MISSING, 1
  end
  call('del', key)
  return
end
local code, _, exact = examine(key)
if code ~= BUSY or not exact then
  return NOT_A_LOCK, found
end
local mode = call('hget', key, 'mode')
if form ~= 'hash' and form ~= mode then
  return MISSING, 1
end
if seen then
  for _, holder in ipairs(call('hkeys', key)) do
    if holder ~= 'mode' and not find('\n' .. seen .. '\n', '\n' .. holder .. '\n', 1, true) then
      return MISSING, 1
    end
  end
end
local head = keys > 1 and call('lindex', KEYS[k + 1], '0')
call('del', key)
if mode then
  announce(RW_CHANNEL, key, mode == 'read' and '0' or '1')
else
  announce(LOCK_CHANNEL, key, '0')
  if head then
    announce(LOCK_CHANNEL, key, '0', head)
  end
end
