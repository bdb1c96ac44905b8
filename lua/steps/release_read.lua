-- Releases a read hold. The key stays while any reader is listed, with a hold key or without: Redisson
-- 3.44 to 3.52 lets the hold keys of live readers expire.
-- Keys: lock, then the hold keys. Arguments: owner.
-- Replies: DONE and twice the listeners, plus 1 if other readers remain; MISSING and whether the key exists.
local key = KEYS[k]
if keys > 1 then
  call('del', unpack(KEYS, k + 1, k + keys - 1))
end
if call('hdel', key, ARGV[a]) == 0 then
  return MISSING, call('exists', key)
end
local last = call('hlen', key) == 1 and call('hdel', key, 'mode') == 1
local _, listeners = announce(RW_CHANNEL, key, last and '0')
return DONE, (listeners or 0) * 2 + (last and 0 or 1)
