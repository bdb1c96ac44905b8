-- Releases a write hold. If the writer also reads, the lock becomes a read lock.
-- Keys: lock. Arguments: owner with ":write", then "q" to count listeners but not wake them.
-- Replies: success; DONE and the listeners; MISSING and whether the key exists.
local key = KEYS[k]
if call('hdel', key, ARGV[a]) == 0 then
  local exists = call('exists', key)
  if exists == 0 then
    announce(RW_CHANNEL, key, '1')
  end
  return MISSING, exists
end
if call('hlen', key) > 1 then
  call('hset', key, 'mode', 'read')
  return announce(RW_CHANNEL, key, '1')
end
call('hdel', key, 'mode')
return announce(RW_CHANNEL, key, args == 1 and '1')
