# TreeSHAP.
