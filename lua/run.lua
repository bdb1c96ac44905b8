-- Runs the plan. The reply lists position, code and value for each step that has more to say than plain
-- success. One step's error does not touch the others.
local plan, replies, size = ARGV[1], {}, 0
local k, a, position = 1, 4, 0
for at = 1, #plan, 4 do
  local operation, keys, args, steps = string.byte(plan, at, at + 3)
  local step = step_for(operation)
  -- One EXISTS answers for a whole run of plain acquires.
  taken = operation == ACQUIRE and steps > 1 and try('exists', unpack(KEYS, k, k + steps - 1)) == 0 and {}
  for _ = 1, steps do
    local ok, code, value = pcall(step, k, a, keys, args)
    if not ok then
      code, value = FAILED, type(code) == 'table' and code.err or tostring(code)
    end
    if code then
      replies[size + 1], replies[size + 2], replies[size + 3] = position, code, value or 0
      size = size + 3
    end
    k, a, position = k + keys, a + args, position + 1
  end
end
return replies
