-- Runs the plan. The reply lists position, code and value for each step that has more to say than plain
-- success. One step's error does not touch the others.
local plan, replies = ARGV[1], {}
local k, a, position = 1, 4, 0

local function reply(code, value)
  local size = #replies
  replies[size + 1], replies[size + 2], replies[size + 3] = position, code, value or 0
end

local function run_until(stop, step, keys, args)
  while position < stop do
    local code, value = step(k, a, keys, args)
    if code then
      reply(code, value)
    end
    k, a, position = k + keys, a + args, position + 1
  end
end

for at = 1, #plan, 4 do
  local operation, keys, args, steps = string.byte(plan, at, at + 3)
  local step, stop = step_for(operation), position + steps
  -- One EXISTS answers for a whole run of plain acquires.
  taken = operation == ACQUIRE and steps > 1 and try('exists', unpack(KEYS, k, k + steps - 1)) == 0 and {}
  while position < stop do
    local ok, failure = pcall(run_until, stop, step, keys, args)
    if not ok then
      reply(FAILED, type(failure) == 'table' and failure.err or tostring(failure))
      k, a, position = k + keys, a + args, position + 1
    end
  end
end
return replies
