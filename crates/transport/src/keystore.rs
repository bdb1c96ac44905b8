//! Reads the JKS and PKCS#12 stores that Java uses.
