import assert from 'node:assert/strict'
import { total } from './cart.js'

assert.equal(total([{ price: 3, quantity: 2 }]), 6)
assert.equal(total([]), 0)
console.log('ok')
