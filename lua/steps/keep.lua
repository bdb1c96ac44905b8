-- Confirms a hold, raises its TTL to at least the one given, and sets its count. It never lowers a TTL.
-- Keys: lock, then a read hold's hold keys. Arguments: owner, TTL (0 only confirms), count (optional).
-- Replies: success; MISSING and whether the key exists.
local key, field, wanted = KEYS[k], ARGV[a], tonumber(ARGV[a + 1])
if call('hexists', key, field) == 0 then
  return MISSING, call('exists', key)
end
local ttl = call('pttl', key)
local count = args > 2 and tonumber(ARGV[a + 2])
if wanted > 0 and ttl < wanted then
  call('pexpire', key, ARGV[a + 1])
  ttl = wanted
elseif count and ttl > 50 then
  -- Changes nothing, but a full server lets a script that has written go on to HSET.
  call('pexpire', key, ttl)
end
-- On a key about to expire, HSET could create it anew with no TTL.
if count and ttl > 50 then
  call('hset', key, field, ARGV[a + 2])
end
for i = 1, keys - 1 do
  local hold = KEYS[k + i]
  if count and i > count then
    call('del', hold)
  elseif wanted > 0 then
    local left = call('pttl', hold)
    if left >= 0 and left < wanted then
      call('pexpire', hold, ARGV[a + 1])
    elseif left < 0 and (count or i == 1) then
      call('set', hold, '1', 'px', ARGV[a + 1])
    end
  end
end
