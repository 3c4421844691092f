# Certificates and kubeconfigs.

# cert NAME SUBJECT [SUBJECT_ALT_NAMES]
cert() {
	local pki=$STATE/pki
	# The configuration lifts the limit of 64 characters on a name, which a node's can exceed.
	openssl req -x509 -config "$pki/openssl.cnf" -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$2" \
		-CA "$pki/ca.crt" -CAkey "$pki/ca.key" -addext extendedKeyUsage=serverAuth,clientAuth ${3:+-addext "subjectAltName=$3"} \
		-keyout "$pki/$1.key" -out "$pki/$1.crt" 2>>"$pki/openssl.log"
}

# kubeconfig HOST:PORT CREDENTIALS
kubeconfig() {
	cat <<-END
		apiVersion: v1
		kind: Config
		current-context: test
		contexts: [{name: test, context: {cluster: test, user: test}}]
		clusters: [{name: test, cluster: {server: "https://$1", certificate-authority-data: $(base64 -w0 "$STATE/pki/ca.crt")}}]
		users: [{name: test, user: {$2}}]
	END
}

credentials() { echo "client-certificate-data: $(base64 -w0 "$STATE/pki/$1.crt"), client-key-data: $(base64 -w0 "$STATE/pki/$1.key")"; }

make_pki() {
	local pki=$STATE/pki
	mkdir "$pki"
	cat >"$pki/openssl.cnf" <<-END
		openssl_conf = init
		[init]
		stbl_section = limits
		[limits]
		commonName = min:1,max:300
		[req]
		distinguished_name = name
		[name]
	END
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=test-ca \
		-keyout "$pki/ca.key" -out "$pki/ca.crt" 2>>"$pki/openssl.log"
	openssl ecparam -name prime256v1 -genkey -noout -out "$pki/sa.key"
	cert apiserver /CN=apiserver "IP:127.0.0.1,IP:$NET.1,IP:$API_VIP,DNS:kubernetes.default.svc"
	cert admin /O=system:masters/CN=admin
	cert kcm /CN=system:kube-controller-manager
	cert scheduler /CN=system:kube-scheduler
	for user in kcm scheduler; do kubeconfig 127.0.0.1:443 "$(credentials $user)" >"$pki/$user.conf"; done
}
