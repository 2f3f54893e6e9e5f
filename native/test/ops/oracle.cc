#include "check/oracle.cc"
