-- Takes a read lock.
-- Keys: lock, first hold key. Arguments: owner, lease, the field of the caller's write hold if it has one.
-- Replies: success; BUSY and the TTL; NOT_A_LOCK.
local key, field, lease = KEYS[k], ARGV[a], ARGV[a + 1]
local ttl = call('pttl', key)
if ttl == -2 then
  create(key, lease, field, 'read')
else
  local mode = ttl >= 0 and try('hget', key, 'mode')
  if mode ~= 'read' and not (mode == 'write' and args > 2 and call('hexists', key, ARGV[a + 2]) == 1) then
    return examine(key)
  end
  call('hset', key, field, '1')
  if ttl < tonumber(lease) then
    call('pexpire', key, lease)
  end
end
call('set', KEYS[k + 1], '1', 'px', lease)
