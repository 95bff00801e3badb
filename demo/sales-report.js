// CPU-bound work. The blocking app runs it on the event loop, and the fixed app in a worker thread.

const { isMainThread, parentPort, workerData } = require('node:worker_threads')

function priceOrder(order) {
  let price = order
  for (let rule = 0; rule < 400; rule++) price = Math.sqrt(price * 1.0001 + rule)
  return price
}

function buildSalesReport(orderCount) {
  let total = 0
  for (let order = 0; order < orderCount; order++) total += priceOrder(order)
  return { orderCount, total }
}

if (!isMainThread) parentPort.postMessage(buildSalesReport(workerData))

module.exports = { buildSalesReport }
