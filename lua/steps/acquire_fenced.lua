-- Takes a fenced lock.
-- Keys: lock, token counter. Arguments: owner, lease (the watchdog timeout if absent).
-- Replies: DONE and the token; BUSY and the TTL; NOT_A_LOCK.
local key, counter = KEYS[k], KEYS[k + 1]
if call('exists', key) == 1 then
  return examine(key)
end
local token = call('incr', counter)
if token < 1 then
  call('decr', counter)
  return FAILED, 'ERR the token counter is below zero'
end
create(key, args > 1 and ARGV[a + 1] or WATCHDOG, ARGV[a])
-- Lua's numbers lose digits from 2^53.
return DONE, token < 9e15 and token or call('get', counter)
