/** A deep copy of plain data. `structuredClone` takes ten times as long, and a test may have replaced it. */
export function cloneData<Data>(data: Data): Data {
  if (typeof data !== 'object' || data === null) return data
  if (Array.isArray(data)) return data.map(cloneData) as Data
  const copy = { ...data }
  for (const key in copy) copy[key] = cloneData(copy[key])
  return copy
}
