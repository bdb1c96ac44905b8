-- Takes a token lock.
-- Keys: lock. Arguments: token, lease (the watchdog timeout if absent).
-- Replies: success; BUSY and the TTL; NOT_A_LOCK.
local key = KEYS[k]
if not call('set', key, ARGV[a], 'nx', 'px', args > 1 and ARGV[a + 1] or WATCHDOG) then
  local found = call('type', key).ok
  if found ~= 'string' then
    return NOT_A_LOCK, found
  end
  return BUSY, call('pttl', key)
end
