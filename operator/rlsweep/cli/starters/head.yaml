# rlsweep validate FILE           checks this file, and lists its trials
# rlsweep run FILE                runs it on this machine
# rlsweep submit FILE --code .    runs it on the cluster, with the files in this folder
apiVersion: rlsweep.dev/v1alpha1
kind: Sweep
metadata:
  name: NAME
spec:
