import t from 'tap'
import { addressRule, EVERY_NETWORK } from '../../src/server/addresses.ts'

t.test('the address rule', async t => {
  const allows = addressRule([])
  const refused = [
    '127.0.0.1',
    '127.255.0.3',
    '0.0.0.0',
    '10.1.2.3',
    '172.16.0.1',
    '172.31.255.255',
    '192.168.1.1',
    '169.254.1.1',
    '100.64.0.1',
    '192.0.0.8',
    '198.18.0.1',
    '224.0.0.1',
    '240.0.0.1',
    '255.255.255.255',
    '::',
    '::1',
    'fe80::1',
    'fe80::1%eth0',
    'fc00::1',
    'fd12::1',
    'fec0::1',
    'ff02::1',
    '::ffff:127.0.0.1',
    '::ffff:a00:1',
    '::7f00:1',
    '64:ff9b::a00:1',
    '2002:a00:1::',
    '2001::1',
    'not an address'
  ]
  t.same(refused.filter(allows), [])
  t.same(
    ['8.8.8.8', '172.32.0.1', '2606:4700::1111', '::ffff:8.8.8.8'].filter(address => !allows(address)),
    []
  )
  t.same(refused.filter(addressRule(['10.0.0.0/8', '::1'])), ['10.1.2.3', '::1', '::ffff:a00:1'])
  t.same(refused.filter(addressRule(EVERY_NETWORK)), refused.slice(0, -1))
})
